import random
from pathlib import Path

import networkx as nx
import pygraphviz
import pytest

import dagwright as dw
from dagwright.diagram.exchange.common import ConversionWarning
from tests.diagram.strategies import generate_diagram

STUDY = dw.parse_diagram("u [latent]; u -> {x y}; x -> y; x <-> z")
ignore_conversion_warnings = pytest.mark.filterwarnings("ignore::dagwright.diagram.exchange.common.ConversionWarning")


@ignore_conversion_warnings
@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        (None, "// c\nstrict digraph G { rankdir=LR; a, b -> c:n; /* d -> e */ }", "{a b} -> c"),
        (None, "digraph { a -> b [dir=back]; a -> c [dir=both] }", "b -> a <-> c"),
        (None, "digraph { {edge [dir=both] a -> b} -> {c -> d} }", "{a <-> b} -> {c -> d}"),
        (None, 'digraph { a; node [observed="no"]; subgraph s { u } -> a }', "u [u]; u -> a"),
        (None, "digraph { a -> b [style=invis] }", "dag { a b }"),
        (None, 'digraph { a [pos="1,2!" label=<<b>A</b>>] }', 'dag { a [pos="1,-2" label=A] }'),
        (
            None,
            'graph[directed 1 node[id "U" label "U" observed "no"] node[id "y" label "y"] edge[source "U" target "y"]]',
            "U [latent]; U -> y",
        ),
        (
            None,
            "```mermaid\ngraph TD;\nA[Smoking] & B((Age)):::latent --> C{Tar level}-.->D\n```",
            'Age [latent]; {Smoking Age} -> "Tar level" -> D',
        ),
        (None, "flowchart LR\na -- why --> b <-->|c| d", "a -> b [label=why]; b <-> d [label=c]"),
        (None, "graph LR\nsubgraph s\na ==> b\nend\nstyle a fill:#f9f\nb ~~~ c", "a -> b; c"),
        ("edges", "a b\nb c\n", "a -> b -> c"),
        ("edges", "Source;Target;lag\r\na;b;1\r\n;;\r\nb;a;\r\n", "a -> b [lag=1]; b -> a"),
        ("edges", '"","v","w","e","x"\n"1","a","b","<->",NA\n', "a <-> b"),
        ("edges", "sep=;\nfrom;to;lag;latent\na;b;1.0;\na;;;1.0", "a [u]; a -> b [lag=1]"),
        ("edges", "a <- b\n", "b -> a"),
        (None, "y ~ x +\n  log(z) + a:`b c` - 1\nx ~~ z", '{x z a "b c"} -> y; x <-> z'),
        (None, "m + y ~ I(x^2) + splines::ns(z, df = 3); z ~ 1", "{x z} -> {m y}"),
        (None, 'g <- dagify(y ~ x,\n x ~ ~u, exposure = "x", latent = c("u"))', "x [exposure] u [latent] u <-> x -> y"),
        (
            None,
            "digraph { a -> b [dir=both, arrowhead=none]; edge [arrowtail=none]; a -> c [dir=both] }",
            "b -> a -> c",
        ),
        (None, "digraph { a -> b [dir=back, arrowtail=tee] }", "b -> a [arrowhead=tee]"),
        (None, 'digraph { subgraph s /* c */ { a } subgraph "s" { b } -> c }', "{a b} -> c"),
        (None, "strict digraph { a -> b; a -> b [dir=both] }", "a <-> b"),
        (None, "flowchart\na e1@--> b-->orange\ne1@{ animate: true }\nclass --> a", "class -> a -> b -> orange"),
        (None, 'graph LR\na -- age >50 --> b -- "x --> y" --> c', 'a -> b [label="age >50"] b -> c [label="x --> y"]'),
        (None, "graph LR\na -. x .-> b <== o ==> c ---> d", "a -> b [label=x] b <-> c [label=o] c -> d"),
        (None, 'graph[directed 1node[id 1label"a"]node[id 2b]edge[source 1target 2b]]', "a -> 2b"),
        (None, "[a][b c|a]\n[d|a:b c][e]", 'a -> {"b c" -> d}; e'),
        (None, '[1] "[a][b|a]"', "a -> b"),
        (None, 'gsub("[a-z]", "", x)\ng = model2network(paste0("[a][b|a]", # c\n "[c|b]"))', "a -> b -> c"),
        (None, "library(ggdag)\n# dagify(a ~ b)\ng <- ggdag::dagify(y ~ x) |> ggdag()\nlm(y ~ z, d)", "x -> y"),
        ("formulas", "It's a text.\n```{r}\nggdag(dagify (y ~ x, labels = c(x = ')')))\n```\n", "x -> y"),
        (None, "d <- read.csv('a')\ng <- dagitty('dag { x -> y }')\nadjustmentSets(g)", "x -> y"),
        (None, 'x -> y [why="see dagify(a ~ b)"]', 'x -> y [why="see dagify(a ~ b)"]'),
    ],
)
def test_exchange_formats_are_parsed(format, text, expected):
    assert dw.parse_diagram(text, format) == dw.parse_diagram(expected)


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("dot", "graph { a -- b }", "direction"),
        ("dot", "digraph { a -> b [dir=none] }", "direction"),
        ("gml", "graph [ node [ id 1 ] ]", "undirected"),
        ("gml", "graph [ directed 1 edge [ source 1 target 2 ] ]", "No node has the id"),
        ("gml", "graph [ directed 1 node [ id 1 ] node [ id 1 ] ]", "same id"),
        ("mermaid", "graph LR\na --- b", "direction"),
        ("mermaid", "graph LR\na[x] --> b[x]", "Two boxes"),
        ("mermaid", "graph LR\nsubgraph s\na\nend\nb --> s", "subgraph"),
        ("mermaid", "graph LR\nsleep hours --> b", "long name"),
        ("edges", "from,to\na,b,c", "Line 2 has 3 cells"),
        ("edges", "from,to,arrow\na,b,--", "Line 2: .*direction"),
        ("formulas", "y ~ .", "does not belong"),
        ("formulas", "y ~ x | z", "does not belong"),
        ("formulas", "y ~ self-rated", "backticks"),
        ("formulas", "y ~ sleep hours", "backticks"),
        ("formulas", "f(y ~ x) + z", "still open"),
        ("edges", "from,to\n,b", "from cell is empty"),
        ("dot", "digraph { a -> b [dir=back, arrowtail=none] }", "direction"),
        ("dot", "strict digraph { a -> b [dir=both, arrowtail=odot] }", "arrowtail=odot"),
        ("dot", "digraph { a -> subgraph s }", "needs braces"),
        (None, "[a][b|c]", "bnlearn.*parent 'c'"),
        (None, "[a][b|a][b]", "twice"),
        (None, "a <- dagify(y ~ x)\nb <- dagify(y ~ z)", "2 diagrams, first on lines 1 and 2"),
        (None, 'g <- dagify(y ~ x + u)\nlatents(g) <- "u"', r"latents\(\) changes"),
        (None, "library(ggdag)\ng <- dagify(y ~ x | z)", "Line 2, column 19"),
        ("png", "", "format must be"),
    ],
)
def test_ambiguous_input_is_rejected(format, text, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.parse_diagram(text, format)


@pytest.mark.parametrize(
    "text",
    [
        "digraph { a -> b [style=invis] }",
        "graph [ directed 1 node [ id 1 graphics [ x 1 ] ] ]",
        "graph LR\na --> b\nstyle a fill:red",
        'dagify(y ~ x, labels = c(x = "X"))',
    ],
)
def test_omitted_features_emit_a_warning(text):
    with pytest.warns(ConversionWarning, match="Left out"):
        dw.parse_diagram(text)


def test_formula_lists_take_roles():
    diagram = dw.from_formulas(["y ~ x + u", "x ~ u"], exposure="x", outcome="y", latent=["u"])
    assert diagram == dw.parse_diagram("x [e] y [o] u [u] u -> {x -> y}")


def test_networkx_export_adds_a_latent_confounder():
    graph = dw.to_networkx(STUDY)
    assert not nx.is_d_separator(graph, "x", "z", set())
    assert not nx.has_path(graph, "x", "z")
    assert dict(graph.nodes(data="observed")) == dict.fromkeys("xyz") | {"u": "no", "U_x_z": "no"}


def test_networkx_values_become_text():
    graph = nx.DiGraph([(1, 2, {"weight": 0.5})])
    graph.nodes[1].update(pos=(0, 1.5), latent=True, exposure=False)
    assert dw.from_networkx(graph) == dw.parse_diagram('1 [u, pos="0,1.5"] 1 -> 2 [weight=0.5]')
    with pytest.raises(dw.DiagramError, match="DiGraph"):
        dw.from_networkx(nx.Graph())


def test_gml_round_trips_through_networkx():
    for seed in range(100):
        diagram = generate_diagram(seed)
        graph = nx.parse_gml(dw.format_diagram(diagram, "gml").replace("\n", " "))
        assert dw.from_networkx(graph) == diagram
        assert dw.parse_diagram("\n".join(nx.generate_gml(graph))).to_dict() == diagram.to_dict()


def test_graphviz_parses_exported_dot():
    for seed in range(100):
        diagram = generate_diagram(seed)
        graph = pygraphviz.AGraph(string=dw.format_diagram(diagram, "dot"))
        assert (len(graph), len(graph.edges())) == (len(diagram.nodes), len(diagram.links))


def test_dot_export_escapes_file_and_url_attributes():
    diagram = dw.parse_diagram('dag { a [image="secret.png", URL="page.html"] }')
    graph = pygraphviz.AGraph(string=dw.format_diagram(diagram, "dot"))
    assert set(graph.node_attr) - {"label"} == {"dagwright_image", "dagwright_URL"}


def test_edge_list_escapes_spreadsheet_formulas():
    text = dw.format_diagram(dw.parse_diagram('"=1+1" -> "@b" [why="-2"]'), "edges")
    assert text == "from,to,arrow,why\n'=1+1,'@b,,'-2\n"


def test_dagitty_export_matches_fixture_verified_in_r():
    """R's dagitty 0.3-4 read odd-names.dagitty, and printed odd-names-from-r.dagitty."""
    directory = Path(__file__).with_name("fixtures")
    with pytest.warns(ConversionWarning) as caught:
        text = dw.format_diagram(dw.read_diagram(directory / "odd-names.dag"), "dagitty")
    assert "Renamed 'node' to 'node_'" in str([warning.message for warning in caught])
    assert text == (directory / "odd-names.dagitty").read_text(encoding="utf-8")
    from_r = dw.read_diagram(directory / "odd-names-from-r.dagitty")
    assert from_r.to_dict() == dw.parse_diagram(text).to_dict()


def test_dagitty_export_rejects_lagged_edges():
    with pytest.raises(dw.DiagramError, match="Unroll"):
        dw.format_diagram(dw.parse_diagram("a -> b [lag=1]"), "dagitty")


@pytest.mark.parametrize("title", ["Our own arrows\n", "Our arrows,\n,\n"])
def test_a_title_above_an_edge_list_is_not_an_arrow(title):
    with pytest.warns(dw.ConversionWarning, match="above the header"):
        assert dw.parse_diagram(f"{title}from,to\na,b\n", "edges").edges == (("a", "b"),)


def test_later_edge_is_not_parsed_as_a_header():
    with pytest.warns(dw.ConversionWarning, match="first row"):
        assert dw.parse_diagram("u v\nv w\n", "edges").edges == (("u", "v"), ("v", "w"))


def test_formulas_pasted_with_no_break_spaces_are_recognised():
    assert dw.parse_diagram("y\xa0~\xa0x\xa0+\xa0z").parents("y") == ("x", "z")


@pytest.mark.parametrize(
    "link", ["--o", "--x", "---o", "==o", "==x", "-.-o", "-.-x", "o--o", "x--x", "o-->", "-- text --o", "<---", "-.-"]
)
def test_mermaid_link_without_a_causal_direction_is_rejected(link):
    with pytest.raises(dw.DiagramError, match=f"The edge {link} has no causal direction"):
        dw.parse_diagram(f"flowchart LR\nA {link} B --> C")


def generate_dot_statements(rng, depth=0):
    statements = []
    for _ in range(rng.randint(1, 4)):
        tail = f"a{rng.randrange(8)}"
        if depth < 2 and rng.random() < 0.6:
            tail = f"{rng.choice(['', 'subgraph s', 'subgraph t'])} {{ {generate_dot_statements(rng, depth + 1)} }}"
        default = rng.choice(["", "", f"node [color=c{rng.randrange(9)}];", f"edge [color=c{rng.randrange(9)}];"])
        head = f" -> z{rng.randrange(10**6)}" if not depth else ""
        statements.append(f"{default} {tail}{head}; a{rng.randrange(4)} -> a{rng.randrange(4, 8)};")
    return " ".join(statements)


def test_dot_subgraphs_and_defaults_match_graphviz():
    for seed in range(100):
        text = f"strict digraph {{ {generate_dot_statements(random.Random(seed))} }}"
        graph, diagram = pygraphviz.AGraph(string=text), dw.parse_diagram(text)
        colors = {node: attributes.get("color") for node, attributes in diagram.attributes.items()}
        assert colors == {node: node.attr["color"] or None for node in graph}, text
        colors = {(edge.tail, edge.head): attributes.get("color") for edge, attributes in diagram.links.items()}
        assert colors == {tuple(edge): edge.attr["color"] or None for edge in graph.edges()}, text


@pytest.mark.parametrize("format", ["dagwright", "dagitty", "dot", "gml", "mermaid", "edges"])
def test_categorical_flag_applies_to_every_column_in_every_format(format):
    diagram = dw.parse_diagram('a [columns="b, c", categorical]; d [categorical="yes"]; a -> d')
    diagram = dw.parse_diagram(dw.format_diagram(dw.Diagram(diagram.attributes, diagram.links), format), format)
    assert diagram.columns("a") == (("b", True), ("c", True))
    assert diagram.columns("d") == (("d", False),)
    assert "write [categorical] alone" in diagram.doubts[0]
