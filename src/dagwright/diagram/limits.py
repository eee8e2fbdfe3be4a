"""Size limits of a diagram, checked before the memory is allocated."""

from collections.abc import Mapping

from dagwright.errors import DiagramError

MAX_NODES = 20_000
MAX_EDGES = 1_000_000
"""Counted as written: after groups are expanded, and before repeats are merged."""
MAX_ATTRIBUTE_SIZE = 30_000_000
"""Characters, by `compute_attribute_size`, counted again for each node or edge that they describe."""
MAX_NAME_LENGTH = 1_000
MAX_NESTING_DEPTH = 100
MAX_TEXT_LENGTH = 20_000_000
"""Bytes of a file, or characters of a text."""
MAX_LAG = 1_000


def compute_attribute_size(attributes: Mapping[str, str]) -> int:
    """Count the characters, plus 10 per attribute so that many short attributes count too."""
    return sum(len(key) + len(value) + 10 for key, value in attributes.items())


def require_attribute_size(size: int) -> None:
    require_within_limit(MAX_ATTRIBUTE_SIZE, size, "characters of attributes")


def require_within_limit(limit: int, count: int, unit: str) -> None:
    if count > limit:
        raise DiagramError(
            f"The diagram has more than {limit:,} {unit}, which is the limit. "
            "Keep only the part that is relevant to your question."
        )
