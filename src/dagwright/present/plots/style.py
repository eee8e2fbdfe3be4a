"""The style shared by all plots. Marker or line style always duplicates colour."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dagwright.errors import import_extra
from dagwright.present.drawing import styles
from dagwright.present.formats.cells import escape_unprintable, measure_text_width
from dagwright.present.formats.text import wrap_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, VERMILLION, NEAR_BLACK, GREY = (
    f"#{colour}" for colour in (styles.BLUE, styles.VERMILLION, styles.NEAR_BLACK, styles.GREY)
)
LIGHT_GREY = "#e6e6e6"
WIDTH, HEIGHT, ROW_HEIGHT = 5.8, 3.1, 0.18
"""In inches."""
MAX_ROW_COUNT = 30
MAX_LABEL_WIDTH = 40

BEFORE_MARKER: dict[str, Any] = {"color": VERMILLION, "marker": "o", "markerfacecolor": "white"}
AFTER_MARKER: dict[str, Any] = {"color": BLUE, "marker": "s"}
FAILED_MARKER: dict[str, Any] = {"color": VERMILLION, "marker": "X", "markersize": 6.5}
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": (0, (4, 3)), "zorder": 1}

_RC_PARAMS = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "text.color": NEAR_BLACK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.7,
    "axes.formatter.useoffset": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": NEAR_BLACK,
    "ytick.labelcolor": NEAR_BLACK,
    "grid.color": LIGHT_GREY,
    "grid.linewidth": 0.6,
    "axes.axisbelow": True,
    "lines.markersize": 4.5,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dagwright",
}
_MATPLOTLIB_LOCK = threading.RLock()


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Override the user's matplotlib settings for the duration of the context."""
    style = import_extra("matplotlib.style", "draw")
    with _MATPLOTLIB_LOCK, style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        # Matplotlib only measures the text. The SVG viewer selects the font.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def wrap_label(text: str, width: int = MAX_LABEL_WIDTH) -> str:
    """Wrap `text` to `width`, and truncate it to two lines."""
    lines = wrap_text(escape_unprintable(text), width)
    return "\n".join(lines[:2]) + "…" * (len(lines) > 2)


def format_percent_tick(fraction: float, _: float) -> str:
    return f"{100 * fraction:.3g}%"


def compute_plot_height(labels: Sequence[str], spacing: float = 1) -> float:
    has_wrapped_label = any("\n" in wrap_label(text) for text in labels)
    return 0.9 + ROW_HEIGHT * max(spacing, 1.6 if has_wrapped_label else 1) * len(labels)


def set_row_labels(axes: "Axes", labels: Sequence[str]) -> None:
    """Label rows 0, 1, 2... from the top."""
    axes.set_yticks(range(len(labels)), [wrap_label(text) for text in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")


def set_axis_labels(axes: "Axes", x_label: str, y_label: str = "") -> None:
    axes.set_xlabel(wrap_label(x_label, 56))
    axes.set_ylabel(wrap_label(y_label, 38))


def add_legend(axes: "Axes") -> None:
    max_label_width = max(map(measure_text_width, axes.get_legend_handles_labels()[1]))
    column_count = 3 if max_label_width < 20 else 2
    axes.figure.legend(loc="outside upper right", ncols=column_count, columnspacing=1.4, handletextpad=0.5)


def set_log_scale(axes: "Axes") -> None:
    """Make the horizontal axis logarithmic, with ticks that are plain numbers."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1, 2, 5) if high < 500 * low else (1,)
    axes.xaxis.set_major_locator(MaxNLocator(6) if high < 8 * low else LogLocator(subs=steps))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
