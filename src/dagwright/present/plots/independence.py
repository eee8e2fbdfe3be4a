"""The plot of a diagram's conditional independence tests."""

from typing import TYPE_CHECKING

from dagwright.checks.falsification.result import Falsification, sort_by_p_value
from dagwright.errors import DagwrightError
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_independence_tests(result: Falsification) -> Plot:
    tests = sort_by_p_value(test for test in result.tests if test.testable)
    if not tests:
        raise DagwrightError("There is nothing to plot: no independence that this diagram implies could be tested.")
    plotted_tests = tests[: style.MAX_ROW_COUNT]
    labels = [f"{test.x} with {test.y}" for test in plotted_tests]
    sizes = [abs(test.effect or 0) for test in plotted_tests]

    def draw_axes(axes: "Axes") -> None:
        for rejected, name, marker in ((True, "fails", style.FAILED_MARKER), (False, "passes", style.AFTER_MARKER)):
            if rows := [row for row, test in enumerate(plotted_tests) if test.rejected == rejected]:
                axes.plot([sizes[row] for row in rows], rows, ls="", label=name, clip_on=False, **marker)
        axes.set_xlim(0, 1.1 * max(0.2, *sizes))
        style.set_row_labels(axes, labels)
        style.set_axis_labels(axes, "Size of the conditional dependence")
        style.add_legend(axes)

    description = (
        "Tests of the diagram, with the strongest evidence first. If the diagram is right, each "
        "size is zero apart from sampling error."
    )
    if len(plotted_tests) < len(tests):
        description += f" The first {len(plotted_tests)} of {len(tests):,} are shown."
    return Plot(description=description, _draw=draw_axes, _height=style.compute_plot_height(labels))
