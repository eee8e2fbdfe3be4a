import pickle

import pytest

import dagwright as dw
from dagwright.diagram import limits
from dagwright.diagram.attributes import NodeColumn
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.diagram.parse_error import DiagramSyntaxError

CANONICAL_TEXT = 'dag {\n  "sleep hours" [exposure]\n  âge -> "sleep hours" -> mood <- âge\n  mood <-> job\n}\n'


def format_parsed_edges(text):
    return " ".join("".join(edge[:3]) for edge in dw.parse_diagram(text).links)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dag{a->b<-c<->d}", "a->b c->b c<->d"),
        ("DAG study { {a b} -> {c -> d} }", "a->c a->d b->c b->d c->d"),
        ("a -> {b {c}}; a -> b", "a->b a->c"),
        ("fee -> uptake\n{age} -> fee", "age->fee fee->uptake"),
        ("graph { b <-> a a <-> b a -> b }", "a->b a<->b"),
        ('"a" + "b" -> "c\\\nd" -> "e\\"f\\g"', 'ab->cd cd->e"f\\g'),
        ("01 -> 1.0 -> -2", "01->1.0 1.0->-2"),
        ("हिंदी -> 体重 # -> not this", "हिंदी->体重"),
        ('"a # b" -> c', "a # b->c"),
        ("a 1\nb%20c O\nd U\n\na b%20c @1,2 d\nd a", "a->b c a<->d"),
        ("a E\nb O\n\n0 0\n1 0", "b->a"),
    ],
)
def test_dagitty_grammar_is_parsed(text, expected):
    assert format_parsed_edges(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CANONICAL_TEXT.replace("\n", "\r\n"),
        CANONICAL_TEXT.replace("\n", "\r"),
        CANONICAL_TEXT.replace(" ", "\xa0"),
        CANONICAL_TEXT.replace("â", "a\u0302", 1),
        CANONICAL_TEXT.replace("mood", "mood\u200b", 1),
        *(CANONICAL_TEXT.replace('"sleep hours"', f"{a}sleep hours{b}") for a, b in ["“”", "„“", "«»", "‘’"]),
        *(CANONICAL_TEXT.replace("-", dash) for dash in ["–", "—", "−", "--"]),
        CANONICAL_TEXT.replace("<->", "↔").replace("->", "→").replace("<-", "←"),
        CANONICAL_TEXT.replace("<->", "\uf0f3").replace("->", "\uf0e0").replace("<-", "\uf0df"),
        CANONICAL_TEXT.replace("exposure", "Exposure"),
        f"```dag\n{CANONICAL_TEXT}```\n",
        f"library(dagitty)\ng <- dagitty('{CANONICAL_TEXT}')\nplot(g)",
        f"dagitty::dagitty(‘{CANONICAL_TEXT}’)",
        'dagitty("{}", layout = TRUE)'.format(CANONICAL_TEXT.replace('"', '\\"')),
    ],
)
def test_typographic_variants_parse_identically(text):
    assert dw.parse_diagram(text) == dw.parse_diagram(CANONICAL_TEXT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_file_encoding_is_detected(tmp_path, encoding):
    (path := tmp_path / "study.txt").write_bytes(CANONICAL_TEXT.replace("\n", "\r\n").encode(encoding))
    assert dw.read_diagram(path) == dw.parse_diagram(CANONICAL_TEXT)


def test_attributes_are_parsed():
    diagram = dw.parse_diagram(
        'dag { bb="0,0,1,1" {a b} [u] a [latent=false, pos="1e-3,2" mine, source="Smith 2020"]'
        ' b [columns="p, C(q), `r, s`"] a -> {b c} [beta=-1e-3] c -> a [lag=2] }'
    )
    assert diagram.attributes["a"] == {"pos": "1e-3,2", "mine": "1", "source": "Smith 2020"}
    assert diagram.latent == ("b",)
    assert diagram.columns("b") == (NodeColumn("p"), NodeColumn("q", True), NodeColumn("r, s"))
    assert diagram.links == {
        Edge("a", "->", "b"): {"beta": "-1e-3"},
        Edge("a", "->", "c"): {"beta": "-1e-3"},
        Edge("c", "->", "a", 2): {},
    }


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        ("dag {\n  wind -> }", 2, 8, "-> has no name after"),
        ("dag { -> b }", 1, 7, "no name before"),
        ("self-rated -> b", 1, 1, 'double quotes: "self-rated"'),
        ("mother's_age -> father's_age", 1, 1, "double quotes"),
        ("x' -> y'", 1, 1, "double quotes"),
        ("a, b -> c", 1, 2, "Separate names with spaces"),
        ("a => b", 1, 3, "arrows"),
        ("y = x + z", 1, 3, "arrows"),
        ("dag { a -> {b c }", 1, 5, "never closed"),
        ("dag { a [latent\n a -> b }", 1, 9, "never closed"),
        ('dag {\n"a b -> c\n"d e" -> c }', 2, 1, "never closed"),
        ('a -> b [why="x]\nc -> d [why="y]', 1, 13, "never closed"),
        ("dag { a } b -> c", 1, 11, "ended"),
        ("a -> b }", 1, 8, "closes nothing"),
        ("a [exposure] -> b", 1, 3, "line of its own"),
        ("a -> {}", 1, 7, "empty group"),
        ("pdag { a -> b }", 1, 1, "only one, a dag"),
        ("dag { a -- b }", 1, 9, "direction"),
        ("dag { a @-> b }", 1, 9, "direction"),
        ("dag { a -> a }", 1, 12, "cycle: a -> a"),
        ('dag { a [pos="1"] }', 1, 14, "two numbers"),
        ("dag { a [latent=maybe] }", 1, 17, "true or false"),
        ('dag { a [columns="C(b, c)"] }', 1, 18, "incomplete"),
        ("dag { a [columns=b, c] }", 1, 21, "double quotes"),
        ("a -> b [lag=0.5]", 1, 13, "whole number"),
        ("a -> b [lag=]", 1, 12, "needs a value"),
        ("a 1\nb 1\n\na c", 4, 3, "not among the variables"),
        ("\n\ng <- dagitty('\ndag { a -> }')", 4, 9, "no name after"),
        ("", 1, 1, "no diagram"),
        ("study.dag", 1, 1, "no diagram"),
    ],
)
def test_syntax_errors_report_line_and_column(text, line, column, message):
    with pytest.raises(DiagramSyntaxError, match=message) as caught:
        dw.parse_diagram(text)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_an_error_shows_file_line_and_caret(tmp_path):
    (path := tmp_path / "study.dag").write_text("dag {\n  体 -> }", encoding="utf-8")
    with pytest.raises(DiagramSyntaxError) as caught:
        dw.read_diagram(path)
    assert str(pickle.loads(pickle.dumps(caught.value))).splitlines() == [
        f"{path}, line 2, column 5:",
        "      体 -> }",
        "         ^",
        "The arrow -> has no name after it. Add one, or remove the arrow.",
    ]


def test_cycle_error_lists_the_cycle():
    with pytest.raises(dw.DiagramError, match=r"a -> b -> c -> a.*split the variable by time"):
        dw.parse_diagram("a -> b -> c -> a; c -> d")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.docx", b"PK\x03\x04\x14\x00\x00\x00\x08\x00\xff\xfe\x80", "not plain text"),
        ("a.txt", b"{\\rtf1 a -> b}", "not plain text"),
        ("data.csv", b"x,y,z\n1,2,3\n", "name the diagram file first"),
        ("data.csv", b"x,y\n1,2\n3,4\n", "name the diagram file first"),
    ],
)
def test_non_diagram_file_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(dw.DiagramError, match=message):
        dw.read_diagram(tmp_path / name)


def test_missing_file_suggests_a_similar_name(tmp_path):
    (tmp_path / "study.dag").touch()
    with pytest.raises(dw.DiagramError, match=r"Did you mean .*study\.dag"):
        dw.read_diagram(tmp_path / "stduy.dag")


def format_group(prefix, size):
    return "{" + " ".join(f"{prefix}{n}" for n in range(size)) + "}"


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        pytest.param("{" * 10_000, "levels of braces", id="nesting"),
        pytest.param("graph [ " + "a [ " * 10_000, "levels of brackets", id="gml"),
        pytest.param(f"{format_group('a', 2_000)} -> {format_group('b', 2_000)}", "arrows", id="expansion"),
        pytest.param(f"{format_group('a', 2_000)} [{format_group('k', 2_000)[1:-1]}]", "attributes", id="keys"),
        pytest.param(f"a -> {format_group('b', 2_000)} [why={'x' * 20_000}]", "attributes", id="values"),
        pytest.param(format_group("a", limits.MAX_NODES + 1), "nodes", id="nodes"),
        pytest.param(" " * (limits.MAX_TEXT_LENGTH + 1), "characters", id="text"),
    ],
)
def test_size_limits_are_enforced(text, unit):
    with pytest.raises(dw.DiagramError, match=f"{unit}, which is the limit"):
        dw.parse_diagram(text)


def test_a_long_chain_needs_no_recursion():
    diagram = dw.parse_diagram(" -> ".join(f"v{n}" for n in range(5_000)))
    assert len(diagram.ancestors("v4999")) == 4_999


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sleep hours -> mood", "No arrow touches 'sleep'"),
        ("dag { x; blood pressure -> y }", "put it in double quotes"),
        ("dag {\n  id\n  x -> y\n}", "'id'. The diagram says that it is unrelated"),
        ("stress -> sleep hours\nsleep hours -> mood", '"sleep hours"'),
        ("x -> y [outcome]", "describes the arrow"),
        ("Age -> x; age -> y", "'Age' and 'age' were read as different"),
        ('"sleep hours" -> x; sleep_hours -> y', "spell it the same way"),
        ("u [latnet]; u -> y", "Did you mean 'latent'"),
        ("u [unmeasured]; u -> y", "Did you mean 'latent'"),
    ],
)
def test_probable_mistakes_give_lint_warnings(text, expected):
    (actual,) = dw.parse_diagram(text).doubts
    assert expected in actual


def test_correct_diagram_has_no_lint_warnings():
    assert dw.parse_diagram("s -> {a b} {a b} -> c c -> d d [label=x, cost=2]").doubts == ()


def test_constructor_normalizes_like_the_parser():
    built = Diagram({"e\u0301": {"u": "true"}}, {Edge("b", "->", "é"): {"lag": "1"}})
    assert built == dw.parse_diagram("é [latent]; b -> é [lag=1]")
