import warnings

import pytest

import dagwright as dw
from dagwright.diagram.io import FORMAT_BY_SUFFIX, WRITABLE_FORMATS
from tests.diagram.strategies import generate_diagram

SEEDS = range(400)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", [name for name in WRITABLE_FORMATS if name != "dagitty"])
def test_adversarial_diagrams_round_trip_with_every_attribute(format):
    for seed in SEEDS:
        diagram = generate_diagram(seed)
        text = dw.format_diagram(diagram, format)
        assert dw.parse_diagram(text, format) == diagram, text
        if format != "edges":
            assert dw.parse_diagram(text) == diagram, text


def test_adversarial_diagrams_round_trip_through_networkx():
    for seed in SEEDS:
        diagram = generate_diagram(seed)
        assert dw.from_networkx(dw.to_networkx(diagram)) == diagram


def test_dagitty_export_is_exact_or_warns():
    exact_count = 0
    for seed in SEEDS:
        diagram = generate_diagram(seed, lags=False)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            text = dw.format_diagram(diagram, "dagitty")
        round_tripped = dw.parse_diagram(text.replace(",0.001", ",1e-3"))
        assert (len(round_tripped.nodes), len(round_tripped.links)) == (len(diagram.nodes), len(diagram.links))
        if not caught:
            exact_count += 1
            assert [list(round_tripped.links), round_tripped.to_dict()] == [list(diagram.links), diagram.to_dict()]
    assert exact_count > 100


@pytest.mark.parametrize("suffix", FORMAT_BY_SUFFIX)
def test_files_round_trip_by_suffix(tmp_path, suffix):
    diagram = dw.parse_diagram('größe [exposure]; größe -> "a, b" <-> y [why="because"]')
    dw.write_diagram(diagram, tmp_path / f"study{suffix}")
    assert dw.read_diagram(tmp_path / f"study{suffix}") == diagram


@pytest.mark.parametrize("format", ["dot", "gml", "mermaid"])
def test_comments_round_trip(format):
    diagram = dw.parse_diagram("# First.\ndag { a -> b # attributes {second} %%{init}\n}")
    round_tripped = dw.format_diagram(dw.parse_diagram(dw.format_diagram(diagram, format)))
    assert "# First.\n# attributes {second}" in round_tripped
