"""Coverage-guided fuzzing of the diagram readers: python fuzz/diagram.py -max_total_time=600

Needs `pip install atheris`. Any text must give a diagram or a DagwrightError, and a diagram must round-trip through
in-place edits and every format.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dagwright"]):
    from dagwright.diagram import editing, io
    from dagwright.diagram.exchange import dagitty, dot, edges, formulas, gml, mermaid  # noqa: F401
    from dagwright.diagram.model import Diagram
    from dagwright.diagram.text import legacy  # noqa: F401
    from dagwright.errors import DagwrightError

FORMATS = (None, *io.READABLE_FORMATS[2:])
EXAMPLE = """# A comment.
dag { bb="0,0,1,1" x [e, pos="1,2"] "a b" [latent=false, columns="p, C(q)"]
  {u "a" + " b"} -> x → y <- {z -> w} [why="c\\"d"]; y -> x [lag=1] u <-> “é” }"""
SEEDS = [
    "g <- dagitty('dag { a -> b }')",
    "a E @1,2\nb%20c O\n\na b%20c @1,1",
    "a 1\nb U\n\n0 1\n0 0",
    "digraph { node [k=v] subgraph s { a:n, b -> c [dir=back] } /* c */ d [label=<<b>d</b>>] }",
    'graph TD\nsubgraph s\nA[One] & B((Two)):::latent -- why --> C@{ label: "c" }\nend',
    'dagify(y ~ log(x) + `a b`:z - 1, x ~~ z, exposure = "x")',
    "a b\nb c",
]


def fuzz_parser(data: bytes) -> None:
    if not data:
        return
    try:
        diagram = io.parse_diagram(data[1:].decode(errors="ignore"), FORMATS[data[0] % len(FORMATS)])
    except DagwrightError as error:
        str(error)  # a syntax error formats its excerpt lazily
        return
    assert_round_trips(diagram, "dagwright")
    assert_round_trips(diagram, ("dot", "gml", "mermaid", "edges")[len(data) % 4])
    if diagram.nodes:
        node = diagram.nodes[len(data) % len(diagram.nodes)]
        assert_round_trips(editing.remove_node(diagram, node), "dagwright")
        assert_round_trips(editing.set_node_attributes(diagram, node, {"latent": "1"}), "dagwright")
        assert_round_trips(editing.rename_node(diagram, node, f"renamed {len(data)}"), "dagwright")


def assert_round_trips(diagram: Diagram, format: str) -> None:
    text = io.format_diagram(diagram, format)
    assert io.parse_diagram(text, format) == diagram, text


def main() -> None:
    warnings.simplefilter("ignore")
    exported = [io.format_diagram(io.parse_diagram(EXAMPLE), f) for f in io.WRITABLE_FORMATS[2:]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, text in enumerate([EXAMPLE, *SEEDS, *exported]):
            for format_index in range(len(FORMATS)):
                Path(corpus, f"{number}-{format_index}").write_bytes(bytes([format_index]) + text.encode())
        atheris.Setup([*sys.argv, corpus], fuzz_parser)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
