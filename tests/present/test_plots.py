"""Plots show their results' values, and leave matplotlib's settings unchanged."""

import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import dagwright as dw
from dagwright.diagram.edges import Edge
from dagwright.examples import EXAMPLES_DIRECTORY

VOTES = EXAMPLES_DIRECTORY / "voting-rights/voting-rights.csv"
DIAGRAM = dw.read_diagram(EXAMPLES_DIRECTORY / "voting-rights/voting-rights.dag")


@pytest.fixture(scope="module")
def effect():
    return dw.estimate(DIAGRAM, VOTES)


def get_series_points(plot):
    """Return the points of each series, keyed by legend label."""
    return {line.get_label(): line.get_xydata() for line in plot.to_matplotlib().axes[0].lines}


def get_row_labels(plot):
    return [label.get_text() for label in plot.to_matplotlib().axes[0].get_yticklabels()]


def test_estimate_plot_shows_estimates_and_confidence_interval(effect):
    series = get_series_points(dw.plot(effect))
    assert series["adjusted"][0, 0] == effect.estimate
    assert series["unadjusted"][0, 0] == effect.unadjusted
    assert effect.interval in [tuple(points[:, 0]) for points in series.values()]


def test_an_unbounded_interval_spans_the_plot(effect):
    unbounded = replace(effect.contrasts[0], interval=(-np.inf, np.inf))
    axes = dw.plot(replace(effect, contrasts=(unbounded,))).to_matplotlib().axes[0]
    assert axes.get_xlim() in [tuple(line.get_xdata()) for line in axes.lines]


def test_balance_plot_shows_weighted_differences(effect):
    plot = dw.plot(effect, "balance")
    after = dict(zip(get_row_labels(plot), get_series_points(plot)["after weighting"][:, 0], strict=True))
    assert after == {item.variable: abs(item.after) for item in effect.balance}


def test_overlap_plot_shows_normalised_histograms(effect):
    patches = dw.plot(effect, kind="overlap").to_matplotlib().axes[0].patches
    outlines = [patch.get_data().values for patch in patches if not patch.get_fill()]
    expected = np.array(effect.overlap.histograms) / np.array(effect.overlap.cases)[:, None]
    assert np.allclose(outlines, expected)


def test_corrections_plot_shows_original_and_corrected_estimates():
    result = dw.reanalyze(DIAGRAM, VOTES, "decision ~ democrat + age")
    plot = dw.plot(result)
    assert get_row_labels(plot) == ["democrat", "age (direct)"]
    series, corrections = get_series_points(plot), result.variables.values()
    assert list(series["original"][:, 0]) == [item.original.estimate for item in corrections]
    assert list(series["corrected"][:, 0]) == [item.corrected.estimate for item in corrections]


def test_dose_response_plot_shows_the_curve():
    curve = dw.dose_response(DIAGRAM, VOTES, "age", "decision")
    assert get_series_points(dw.plot(curve))["estimate"].tolist() == [[d.dose, d.estimate] for d in curve.doses]


def test_the_line_of_no_effect_passes_through_the_robustness_value(effect):
    result = dw.sensitivity(effect, "gender")
    plot = dw.plot(result, "contours")
    _, null, _ = plot.to_matplotlib().axes[0].collections
    assert np.abs(null.get_paths()[0].vertices - result.robustness_value).max(axis=1).min() < 0.003
    assert get_series_points(plot)["gender"].tolist() == [[b.r2_exposure, b.r2_outcome] for b in result.bounds]


def test_independence_plot_shows_failed_effect_sizes():
    result = dw.falsify(dw.read_diagram(EXAMPLES_DIRECTORY / "voting-rights/voting-rights-simple.dag"), VOTES)
    assert list(get_series_points(dw.plot(result))["fails"][:, 0]) == [abs(t.effect) for t in result.failures()]


def test_names_are_escaped_and_rc_params_are_isolated(tmp_path):
    name = r"<b>$\frac$ 50% & x_1"
    diagram = dw.Diagram({}, {Edge(name, "->", "y"): {}})
    result = dw.estimate(diagram, {name: [0, 1] * 10, "y": list(range(20))}, name, "y", scale="ratio")
    svg = dw.plot(result).svg()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(matplotlib.rcParams.copy())
        assert dw.plot(result).svg() == svg
        assert dict(matplotlib.rcParams.copy()) == before
    plot = dw.plot(dw.sensitivity(result), path=tmp_path / "plot.png")
    assert name in "".join(ElementTree.fromstring(plot.svg()).itertext())
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert plot._repr_mimebundle_().keys() == {"text/html", "image/png"}


def test_invalid_arguments_raise(effect):
    with pytest.raises(dw.DagwrightError, match=r"'overlap', 'balance'.*, not 'tests'"):
        dw.plot(effect, "tests")
    with pytest.raises(dw.DagwrightError, match=r"use dw\.draw"):
        dw.plot(DIAGRAM)
    with pytest.raises(dw.DagwrightError, match="suffix"):
        dw.plot(effect, path="plot.gif")
    with pytest.raises(dw.DagwrightError, match="no overlap to plot"):
        dw.plot(dw.estimate(DIAGRAM, VOTES, "age", "decision"), "overlap")


def test_matplotlib_loads_only_to_draw_and_pyplot_never():
    script = (
        "import sys, dagwright as dw\n"
        "data = {'x': [0, 1] * 9, 'y': list(range(18))}\n"
        "plot = dw.plot(dw.estimate(dw.parse_diagram('x -> y'), data, 'x', 'y'))\n"
        "assert 'matplotlib' not in sys.modules\n"
        "assert plot.svg() and 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
