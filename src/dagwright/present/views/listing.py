"""Phrases shared by the views of listings and graph queries."""

from collections.abc import Sequence
from typing import Any

from dagwright.errors import format_list
from dagwright.present.document import Document, Paragraph
from dagwright.reasoning.graph.listing import Listing


def format_full_list(names: Sequence[str], empty: str = "nothing") -> str:
    """Join all of `names` without truncation, or return `empty` if there are none."""
    return format_list(names, max_items=len(names) + 1) or empty


def format_count(listing: Listing[Any], singular: str, plural: str) -> str:
    count = len(listing.shown)
    if listing.cut_short:
        return f"more than {count:,} {singular if count == 1 else plural}"
    return f"{count:,} {singular if count == 1 else plural}"


def build_truncation_note(listing: Listing[Any]) -> Document:
    if not listing.cut_short:
        return []
    text = (
        f"This list is cut short after {len(listing.shown):,}. For more, raise --limit; in Python, "
        "loop over the result or call .showing(n)."
    )
    return [Paragraph(text, "warning")]
