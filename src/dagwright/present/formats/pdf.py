"""A Document as a PDF, set by Typst from the template assets/document.typ."""

import json
from typing import Any

from dagwright.present import document as doc
from dagwright.present.formats.cells import escape_unprintable
from dagwright.present.formats.mathtree import parse_math
from dagwright.present.formats.typeset import build_grids
from dagwright.present.formats.typst import compile_template, require_glyphs


def to_pdf(document: doc.Document) -> bytes:
    data = {"title": escape_unprintable(doc.get_title(document)), "parts": list(map(_serialize_part, document))}
    require_glyphs(json.dumps(data, ensure_ascii=False))
    return compile_template("document", data)


def _serialize_part(part: doc.Part) -> dict[str, Any]:
    match part:
        case doc.Title(text, subtitle):
            return {"kind": "title", "text": escape_unprintable(text), "subtitle": escape_unprintable(subtitle)}
        case doc.Heading(text, level):
            return {"kind": "heading", "text": escape_unprintable(text), "level": level}
        case doc.Paragraph(text, tone):
            return {"kind": "paragraph", "text": escape_unprintable(text), "tone": tone}
        case doc.Bullets(items):
            return {"kind": "bullets", "items": list(map(escape_unprintable, items))}
        case doc.Math(text, latex) if lines := parse_math(latex):
            return {"kind": "math", "lines": lines}
        case doc.Code(text) | doc.Math(text):
            return {"kind": "code", "text": escape_unprintable(text).rstrip()}
        case doc.Table():
            panels = build_grids(part)
            return {
                "kind": "table",
                "grids": [grid._asdict() for grid in panels],
                "is_long": len(panels) > 1 or any(grid.is_long for grid in panels),
                "caption": escape_unprintable(part.caption),
                "notes": list(map(escape_unprintable, part.notes)),
            }
        case doc.Figure(image, alt, caption):
            texts = {"alt": escape_unprintable(alt), "caption": escape_unprintable(caption)}
            return {"kind": "figure", "svg": image.svg(), **texts}
