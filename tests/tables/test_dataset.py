import numpy as np

from dagwright.spelling import format_option, use_option_style
from dagwright.tables.dataset import Block, map_reduce_in_threads


def test_worker_threads_inherit_the_context_variables_of_the_caller():
    block = Block(4, {"x": np.zeros(4)})
    with use_option_style(lambda name, value: f"--{name} "):
        actual = map_reduce_in_threads(block, lambda _: format_option("cluster"), block_rows=1)
    assert actual == "--cluster " * 4
