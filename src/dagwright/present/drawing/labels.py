"""Node labels and their bounding boxes."""

from collections.abc import Mapping

from dagwright.present.drawing.geometry import TIP_LENGTH_RATIO, Box, Shape
from dagwright.present.formats.cells import escape_unprintable, measure_text_width
from dagwright.present.formats.text import wrap_text

FONT_SIZE, LINE_HEIGHT = 11, 13
MIN_WRAP_WIDTH, MAX_WORD_WIDTH = 16, 36
HELD_ROLE = "held"
"""A role that exists only in pictures: a mediator that is held fixed."""

_ROLE_SHAPES: dict[str, Shape] = {
    "exposure": "tag",
    "outcome": "pill",
    HELD_ROLE: "hexagon",
    "selected": "box",
    "adjusted": "box",
}


def wrap_node_label(name: str, attributes: Mapping[str, str]) -> list[str]:
    """Wrap the node's `label`, or else its name, into lines of about equal length."""
    text = escape_unprintable(attributes.get("label", "").strip() or name).replace("\\n", "\n")
    max_word_width = min(max(map(measure_text_width, text.split() or [""])), MAX_WORD_WIDTH)
    width = max(MIN_WRAP_WIDTH, max_word_width, int((6 * measure_text_width(text)) ** 0.5))
    line_count = len(wrap_text(text, width))
    while width > max(max_word_width, 1) and len(wrap_text(text, width - 1)) == line_count:
        width -= 1
    return wrap_text(text, width)


def estimate_line_width(line: str, font_size: float = FONT_SIZE) -> float:
    """Estimate a line's width without a font, so that the layout is the same on every machine.

    The estimate lies between Helvetica and the wider DejaVu Sans.
    """
    return font_size * sum(map(_estimate_em_width, line))


def _estimate_em_width(character: str) -> float:
    if character in "ijlI.,:;'|! ":
        return 0.29
    if character in "frt()[]-/":
        return 0.38
    if character in "mwMW@%&ЖШЩЮМФжшщюмфы—→←↔" or measure_text_width(character) == 2:
        return 1.0 if character > "\x7f" else 0.92
    return (0.72 if character.isupper() or character in "<>=+#~^" else 0.6) * measure_text_width(character)


def build_node_box(name: str, attributes: Mapping[str, str]) -> Box:
    lines = wrap_node_label(name, attributes)
    shape: Shape = next((shape for role, shape in _ROLE_SHAPES.items() if role in attributes), "pill")
    has_double_outline = "outcome" in attributes or "selected" in attributes
    height = LINE_HEIGHT * len(lines) + 10
    tip_width = {"tag": 1, "hexagon": 1.5}.get(shape, 0) * TIP_LENGTH_RATIO * height
    width = max(max(map(estimate_line_width, lines)) + 15 + tip_width, height)
    return Box(0j, width, height, shape).add_margin(2 * has_double_outline)
