from typing import Annotated

from cyclopts import Parameter

from dagwright.errors import format_list
from dagwright.examples import copy_example, list_example_names


def run(
    name: Annotated[str | None, Parameter(help=f"One of {format_list(list_example_names(), 'or')}.")] = None, /
) -> None:
    if name is None:
        print(f"The examples are {format_list(list_example_names())}. Copy one with: dagwright example NAME")
        return
    paths = copy_example(name)
    print(f"Copied {format_list(paths)}.\n")
    print(next(path for path in paths if path.suffix == ".md").read_text(encoding="utf-8"), end="")
