import json
from pathlib import Path

import pytest

import dagwright as dw
from dagwright.cli.app import main

SOURCE = "# Mine.\ndag {\n  x [e] y [o] u [u]\n  u -> {x y}\n  x -> y -> z\n}\n"


@pytest.fixture(autouse=True)
def write_study_diagram(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.dag").write_text(SOURCE)


def test_conversion_round_trips_through_a_file(capsys):
    assert main(["convert", "study.dag", "-o", "study.out", "--to", "edges"]) == 0
    assert "Left out the comments" in capsys.readouterr().err
    assert main(["convert", "study.out", "--from", "edges", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == dw.parse_diagram(SOURCE).to_dict()


@pytest.mark.parametrize(
    ("options", "edges"),
    [
        (["--intervene", "x,z"], "u->y x->y"),
        (["--randomize"], "u->y x->y x_assigned->x y->z"),
        (["--ancestors", "x"], "u->x"),
        (["--ancestors", "--project"], "x->y x<->y"),
    ],
)
def test_graph_transformations_give_expected_edges(capsys, options, edges):
    assert main(["convert", "study.dag", *options]) == 0
    result = dw.parse_diagram(capsys.readouterr().out)
    assert " ".join("".join(edge[:3]) for edge in result.links) == edges


def test_moral_option_prints_the_moral_graph(capsys):
    Path("v.dag").write_text("a -> c <- b")
    assert main(["convert", "v.dag", "--moral"]) == 0
    assert capsys.readouterr().out == "graph {\n  a\n  b\n  c\n  a -- b\n  a -- c\n  b -- c\n}\n"


def test_waves_option_unrolls_the_diagram():
    Path("loop.dag").write_text("a -> b; b -> a [lag=1]")
    assert main(["convert", "loop.dag", "--waves", "2", "-o", "long.dag"]) == 0
    assert dw.read_diagram("long.dag") == dw.parse_diagram("a_1 -> b_1 -> a_2 -> b_2")


@pytest.mark.parametrize(
    "options", [["-o", "study.dag"], ["-o", "a.png"], ["--underway"], ["--intervene"], ["--to", "formulas"]]
)
def test_invalid_options_write_no_file(options):
    assert main(["convert", "study.dag", *options]) == 2
    assert [path.read_text() for path in Path().iterdir()] == [SOURCE]
