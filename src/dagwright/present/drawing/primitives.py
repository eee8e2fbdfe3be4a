"""The primitives of a picture, lines and text, and their SVG and TikZ renderers."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from dagwright.present.formats import latex_text

FONTS = "Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', sans-serif"
TEX_FONT_SCALE = 1.04


class Pen(NamedTuple):
    """Colours are six hexadecimal digits, or "" for none."""

    colour: str
    width: float = 0.8
    dashes: tuple[float, float] | None = None
    fill: str = ""


class Line(NamedTuple):
    """A Bézier curve; or, if `closed`, a polygon whose corners are rounded by `radius`."""

    points: Sequence[complex]
    pen: Pen
    closed: bool = False
    radius: float = 0


class Text(NamedTuple):
    """One line of text. `position` is the middle of its baseline, or the start if not `centred`."""

    position: complex
    text: str
    font_size: float
    colour: str
    centred: bool = True


class Scene(NamedTuple):
    primitives: Sequence[Line | Text]
    origin: complex
    size: complex


def to_svg(scene: Scene, description: str) -> str:
    width, height = _format_coordinate(scene.size.real), _format_coordinate(scene.size.imag)
    elements = (_render_svg_line(p) if isinstance(p, Line) else _render_svg_text(p) for p in scene.primitives)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="{FONTS}">',
        f"<desc>{escape(description)}</desc>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<g transform="translate({_format_point(-scene.origin)})" stroke-linejoin="round">',
        *elements,
        "</g>\n</svg>\n",
    ]
    return "\n".join(lines)


def _format_coordinate(value: float) -> str:
    return f"{round(value, 2) + 0:.2f}".rstrip("0").rstrip(".")


def _format_point(point: complex) -> str:
    return f"{_format_coordinate(point.real)},{_format_coordinate(point.imag)}"


def _render_svg_line(line: Line) -> str:
    colour, width, dashes, fill = line.pen
    style = f'fill="#{fill}"' if fill else 'fill="none"'
    style += f' stroke="#{colour}" stroke-width="{width}"' if colour else ""
    style += f' stroke-dasharray="{dashes[0]} {dashes[1]}"' if dashes else ""
    if line.radius:
        corner, size = line.points[3], line.points[1] - line.points[3]
        dimensions = corner.real, corner.imag, size.real, size.imag, line.radius
        shape = '<rect x="{}" y="{}" width="{}" height="{}" rx="{}"'.format(*map(_format_coordinate, dimensions))
        return f"{shape} {style}/>"
    first, *rest = map(_format_point, line.points)
    path = f"L{' '.join(rest)}Z" if line.closed else f"C{' '.join(rest)}"
    return f'<path d="M{first}{path}" {style}/>'


def _render_svg_text(text: Text) -> str:
    anchor = ' text-anchor="middle"' * text.centred
    x, y = _format_coordinate(text.position.real), _format_coordinate(text.position.imag)
    return (
        f'<text x="{x}" y="{y}" font-size="{text.font_size}" fill="#{text.colour}"{anchor}>{escape(text.text)}</text>'
    )


def to_tikz(scene: Scene) -> str:
    """Write a `tikzpicture` that needs no TikZ library."""
    colours = {colour for primitive in scene.primitives for colour in _get_colours(primitive) if colour}
    elements = (_render_tikz_line(p) if isinstance(p, Line) else _render_tikz_text(p) for p in scene.primitives)
    lines = [
        r"\begin{tikzpicture}[x=1bp, y=-1bp, line join=round, inner sep=0pt]",
        *(f"\\definecolor{{dw{c}}}{{HTML}}{{{c.upper()}}}" for c in sorted(colours)),
        f"\\useasboundingbox ({_format_point(scene.origin)}) rectangle +({_format_point(scene.size)});",
        *elements,
        r"\end{tikzpicture}",
    ]
    return "\n".join(lines)


def _get_colours(primitive: Line | Text) -> tuple[str, ...]:
    return (primitive.pen.colour, primitive.pen.fill) if isinstance(primitive, Line) else (primitive.colour,)


def _render_tikz_line(line: Line) -> str:
    colour, width, dashes, fill = line.pen
    options = [f"draw=dw{colour}", f"line width={width}bp"] if colour else []
    options += [f"fill=dw{fill}"] if fill else []
    options += [f"dash pattern=on {dashes[0]}bp off {dashes[1]}bp"] if dashes else []
    options += [f"rounded corners={_format_coordinate(line.radius)}bp"] if line.radius else []
    points = [f"({_format_point(point)})" for point in line.points]
    path = " -- ".join([*points, "cycle"])
    if not line.closed:
        segments = zip(points[1::3], points[2::3], points[3::3], strict=True)
        path = points[0] + "".join(f" .. controls {a} and {b} .. {c}" for a, b, c in segments)
    return f"\\path[{', '.join(options)}] {path};"


def _render_tikz_text(text: Text) -> str:
    size = _format_coordinate(text.font_size * TEX_FONT_SCALE)
    font = f"\\sffamily\\fontsize{{{size}}}{{{size}}}\\selectfont"
    options = f"anchor=base{'' if text.centred else ' west'}, text=dw{text.colour}, font={font}"
    return f"\\node[{options}] at ({_format_point(text.position)}) {{{latex_text.escape_latex(text.text)}}};"


def build_tikz_file(picture: str) -> str:
    """Wrap a picture so that the file both compiles alone and can be `\\input`."""
    preamble = "\n".join(latex_text.build_font_preamble(picture))
    lines = [
        *latex_text.build_engine_comment(picture),
        r"% Compile this file, or \input it in a document that has \usepackage{tikz}.",
        r"\long\def\dagwrightAlone#1{#1}%",
        r"\expandafter\ifx\csname @nodocument\endcsname\relax\long\def\dagwrightAlone#1{}\fi",
        f"\\dagwrightAlone{{\\documentclass[tikz]{{standalone}}\n{preamble}\n\\begin{{document}}}}%",
        *latex_text.build_font_fallbacks(picture),
        f"{picture}%",
        r"\dagwrightAlone{\end{document}}%",
    ]
    return "\n".join(lines) + "\n"
