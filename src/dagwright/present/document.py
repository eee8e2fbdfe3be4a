"""A format-independent description of a result. Every string in it is plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from dagwright.errors import DagwrightError


@dataclass(frozen=True)
class FormattedNumber:
    """A number with its printed form. Data frames and CSV take `value`; readers see `text`."""

    value: float
    text: str


class FormattedInterval(str):
    """An interval's printed form. Data frames and CSV take `limits`, as two columns."""

    limits: tuple[float, float]

    @classmethod
    def from_limits(cls, limits: tuple[float, float], text: str) -> "FormattedInterval":
        interval = cls(text)
        interval.limits = limits
        return interval


Cell = str | int | float | FormattedNumber | None


@dataclass(frozen=True)
class Title:
    text: str
    subtitle: str = ""


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "lead", "note", "warning"] = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    notes: Sequence[str] = ()
    is_main: bool = False
    """Whether `to_frame` returns this table. If none is marked, it returns the first."""


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Math:
    """A formula. `latex` is markup, in which whoever built it has escaped users' names."""

    text: str
    latex: str


class Image(Protocol):
    """A picture that renders itself only in the formats that are asked for."""

    def svg(self) -> str: ...

    def png(self) -> bytes: ...

    def pdf(self) -> bytes: ...

    def tikz(self) -> str | None:
        """A `tikzpicture`, or None if LaTeX should include the PDF."""


@dataclass(frozen=True)
class Figure:
    """`alt` replaces the image in a terminal and for screen readers."""

    image: Image
    alt: str
    caption: str = ""


Part = Title | Heading | Paragraph | Bullets | Table | Code | Math | Figure
Document = list[Part]


def get_title(document: Document) -> str:
    return next((part.text for part in document if isinstance(part, Title)), "")


def replace_unrenderable_figures(document: Document, render: Callable[[Image], object]) -> Document:
    """Replace each figure for which `render` fails, as with a missing font, by its alt text and the error."""
    parts: Document = []
    for part in document:
        parts.append(part)
        if isinstance(part, Figure):
            try:
                render(part.image)
            except DagwrightError as error:
                parts[-1:] = [Code(part.alt), Paragraph(f"No picture. {error}", "warning")]
    return parts
