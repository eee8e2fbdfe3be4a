"""Text formatting shared by the panels."""

from typing import TYPE_CHECKING

from dagwright.editor.core.state import Json
from dagwright.present.document import Document, Paragraph
from dagwright.present.views.listing import format_full_list
from dagwright.reasoning.implications.independence import Independence

if TYPE_CHECKING:
    from dagwright.checks.falsification.result import ImplicationTest


def to_unicode_arrows(text: str) -> str:
    return text.replace(" <-> ", " ↔ ").replace(" -> ", " → ").replace(" <- ", " ← ")


def extract_paragraphs(document: Document, *tones: str) -> list[str]:
    return [part.text for part in document if isinstance(part, Paragraph) and part.tone in tones]


def serialize_independence(
    independence: "Independence | ImplicationTest", relation: str = "is independent of", note: str = ""
) -> Json:
    condition = f"given {format_full_list(independence.given)}" if independence.given else ""
    return {
        "text": f"{independence.x} {relation} {independence.y}",
        "annotation": "; ".join(filter(None, (condition, note))),
        "nodes": [independence.x, independence.y, *independence.given],
    }
