import random

import pytest

import dagwright as dw
from dagwright.diagram import editing
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from tests.diagram.strategies import generate_attributes, generate_name, generate_source

SOURCE = """\
# Why we think so.
dag {
  x      [exposure]   # the policy
  income [columns="a, b", mine=3]

  income -> {x y z}  # wealth matters
  x -> y [why="theory"]
  z -> y
}
"""
STUDY = dw.parse_diagram(SOURCE)


@pytest.mark.parametrize(
    ("edit", "arguments", "old", "new"),
    [
        (editing.rename_node, ["z", "z"], "", ""),
        (editing.rename_node, ["income", "net pay"], "income", '"net pay"'),
        (editing.add_node, ["w"], "mine=3]\n", "mine=3]\n  w\n"),
        (editing.add_link, [Edge("x", "<->", "z")], "z -> y\n", "z -> y\n  x <-> z\n"),
        (editing.remove_link, [Edge("z", "->", "y")], "  z -> y\n", ""),
        (editing.remove_link, [Edge("income", "->", "y")], "{x y z}", "{x z}"),
        (editing.reverse_link, [Edge("x", "->", "y")], "x -> y [", "y -> x ["),
        (editing.set_link_attributes, [Edge("x", "->", "y"), {"lag": "1"}], "[why", "[lag=1, why"),
        (editing.set_link_attributes, [Edge("x", "->", "y"), {"why": None}], ' [why="theory"]', ""),
        (editing.set_node_attributes, ["x", {"pos": "1,2"}], "exposure]", 'exposure, pos="1,2"]'),
        (editing.set_node_attributes, ["y", {"o": "1"}], "mine=3]\n", "mine=3]\n  y [outcome]\n"),
    ],
)
def test_an_edit_changes_nothing_else(edit, arguments, old, new):
    assert dw.format_diagram(edit(STUDY, *arguments)) == SOURCE.replace(old, new)


def test_removing_a_node_keeps_its_comments():
    text = dw.format_diagram(editing.remove_node(editing.remove_node(STUDY, "x"), "income"))
    assert text == "# Why we think so.\ndag {\n  # the policy\n\n  # wealth matters\n  z -> y\n}\n"


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        (editing.add_link, [Edge("y", "->", "income")], "cycle: income -> "),
        (editing.add_link, [Edge("y", "--", "w")], "'->' or '<->'"),
        (editing.add_node, ["x"], "already has"),
        (editing.add_node, [" "], "empty"),
        (editing.rename_node, ["x", "y"], "already has"),
        (editing.remove_node, ["incom"], "Did you mean 'income'"),
        (editing.remove_link, [Edge("y", "->", "x")], "no edge y -> x"),
        (editing.set_node_attributes, ["x", {"pos": "left"}], "two numbers"),
    ],
)
def test_invalid_edits_are_rejected(edit, arguments, message):
    with pytest.raises(dw.DiagramError, match=message):
        edit(STUDY, *arguments)


def apply_random_edit(rng, diagram):
    def choose_node():
        return rng.choice(diagram.nodes or ["a"])

    edge = rng.choice(list(diagram.links) or [Edge("a", "->", "b")])
    changes = {rng.choice(["latent", "exposure", "k", "why", "lag"]): rng.choice(["1", None])}
    edit, *arguments = rng.choice(
        [
            (editing.add_node, generate_name(rng), generate_attributes(rng)),
            (editing.rename_node, choose_node(), rng.choice([generate_name(rng), "a"])),
            (editing.remove_node, choose_node()),
            (editing.set_node_attributes, choose_node(), changes | generate_attributes(rng)),
            (editing.add_link, Edge(choose_node(), rng.choice(["->", "<->"]), choose_node())),
            (editing.remove_link, edge),
            (editing.reverse_link, edge),
            (editing.set_link_attributes, edge, changes | generate_attributes(rng)),
        ]
    )
    try:
        return edit(diagram, *arguments)
    except dw.DiagramError as error:
        if hasattr(error, "line"):
            raise
        return diagram


def test_random_edits_reread_as_the_same_diagram_with_every_comment():
    for seed in range(600):
        rng = random.Random(seed)
        source, comments = generate_source(rng)
        diagram = dw.parse_diagram(source)
        assert dw.format_diagram(diagram) == source
        for _ in range(6):
            diagram = apply_random_edit(rng, diagram)
            text = dw.format_diagram(diagram)
            assert dw.parse_diagram(text) == diagram, (seed, diagram.source, text)
            assert all(comment in text for comment in comments), (seed, source, text)
            if rng.random() < 0.5:
                diagram = Diagram(diagram.attributes, diagram.links, text)
