"""Resolution of names to nodes."""

import pytest

import dagwright as dw

STUDY = dw.parse_diagram('home [columns="south, C(region)"]; home -> {école wage}; école -> wage')


def test_column_and_node_names_resolve_to_the_node():
    assert STUDY.column_names == ("south", "region", "wage", "école")
    assert [STUDY.node_of(name) for name in ("region", "home", "wage")] == ["home", "home", "wage"]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ('a [columns="south"]; a -> b', "suoth", "Did you mean 'south'"),
        ('a [columns="b"]; a -> b', "b", "belongs to a and b"),
        ('a [columns="b"]; b [columns="c"]; a -> b', "b", "both a node and a column of a"),
    ],
)
def test_unknown_or_ambiguous_name_is_rejected(text, name, message):
    with pytest.raises(dw.DiagramError, match=message):
        dw.parse_diagram(text).node_of(name)


def test_names_are_unicode_normalized():
    assert STUDY.parents("e\u0301cole") == ("home",)


@pytest.mark.parametrize("names", [3, [3], [["wage"]]])
def test_non_string_name_is_rejected(names):
    with pytest.raises(dw.DiagramError, match="name"):
        STUDY.parents(names)


@pytest.mark.parametrize(
    ("function_name", "arguments"),
    [
        *((name, ()) for name in ("identify", "paths", "independencies", "equivalence_class")),
        *((name, ()) for name in ("moral_graph", "factorize", "randomize", "format_diagram")),
        ("separated", ("x", "y")),
        ("markov_blanket", ("x",)),
        ("unroll", (2,)),
    ],
)
def test_file_name_is_rejected_as_a_diagram(function_name, arguments):
    with pytest.raises(dw.DiagramError, match="read_diagram"):
        getattr(dw, function_name)("study.dag", *arguments)
