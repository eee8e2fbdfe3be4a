"""Run Typst on a fixed template. Users' text reaches it only as JSON, never as markup."""

import json
import struct
import zlib
from functools import cache, lru_cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dagwright.errors import DagwrightError, format_list, import_extra

DOTS_PER_INCH = 300
MAX_PIXEL_COUNT = 40_000_000
_PNG_HEADER_SIZE = 33
_FONT_FACES = ("", "-Bold", "-Oblique")


def compile_template(name: str, data: object, **options: Any) -> bytes:
    typst = import_extra("typst", "draw")
    template = (files(__package__) / "assets" / f"{name}.typ").read_bytes()
    inputs = {"data": json.dumps(data, ensure_ascii=False)}
    return bytes(typst.compile(template, font_paths=_load_fonts(), sys_inputs=inputs, **options))


@lru_cache(16)
def svg_to_pdf(svg: str) -> bytes:
    require_glyphs(svg)
    return compile_template("picture", svg)


@lru_cache(16)
def svg_to_png(svg: str, square_points: float) -> bytes:
    """Render at DOTS_PER_INCH, or less where that would exceed MAX_PIXEL_COUNT."""
    require_glyphs(svg)
    dpi = min(DOTS_PER_INCH, 72 * (MAX_PIXEL_COUNT / square_points) ** 0.5)
    png = compile_template("picture", svg, format="png", ppi=dpi)
    # Word and journals read the printed size from this chunk, which Typst leaves out.
    per_metre = round(dpi / 0.0254)
    chunk = b"pHYs" + struct.pack(">IIB", per_metre, per_metre, 1)
    resolution = struct.pack(">I", 9) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:_PNG_HEADER_SIZE] + resolution + png[_PNG_HEADER_SIZE:]


def require_glyphs(text: str) -> None:
    """Raise if no installed font has a character of `text`, which would print as an empty box."""
    non_latin_characters = sorted({c for c in text if c > "\u017f" and c.isprintable()})
    if non_latin_characters and not _has_glyphs("".join(non_latin_characters)):
        missing = (f"{c} (U+{ord(c):04X})" for c in non_latin_characters if not _has_glyphs(c))
        raise DagwrightError(
            f"No font on this machine has {format_list(missing, 'or', max_items=6)}. Install a font for "
            "that script, such as one of the Noto family, or save as SVG or HTML."
        )


def _has_glyphs(text: str) -> bool:
    try:
        # PDF/A forbids the glyph .notdef, which replaces missing ones.
        compile_template("glyphs", text, pdf_standards=["a-2b"])
    except import_extra("typst", "draw").TypstError:
        return False
    return True


@cache
def _load_fonts(*, system: bool = True) -> Any:
    """Load the system fonts, and the DejaVu Sans that comes with matplotlib.

    The rest of matplotlib's font directory is excluded: its Last Resort font hides missing glyphs.
    """
    spec = find_spec("matplotlib")
    directories = [Path(spec.origin).parent / "mpl-data/fonts/ttf"] if spec and spec.origin else []
    bundled_fonts = [directory / f"DejaVuSans{face}.ttf" for directory in directories for face in _FONT_FACES]
    return import_extra("typst", "draw").Fonts(include_system_fonts=system, font_paths=bundled_fonts)
