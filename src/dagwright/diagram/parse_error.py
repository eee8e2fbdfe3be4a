"""A syntax error with its position in the diagram's text."""

from dagwright.errors import DiagramError

_CONTEXT_LENGTH = 60


class DiagramSyntaxError(DiagramError):
    """A diagram's text cannot be read. `line` and `column` count from 1.

    `problem` is the cause and the remedy alone; `file` is set when the text came from one.
    """

    def __init__(self, problem: str, text: str, offset: int) -> None:
        super().__init__(problem, text, offset)
        start = text.rfind("\n", 0, offset) + 1
        self.problem = problem
        self.file: str | None = None
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - start + 1
        self._text_before = text[max(start, offset - _CONTEXT_LENGTH) : offset]
        self._text_after = text[offset : offset + _CONTEXT_LENGTH].partition("\n")[0]

    def __str__(self) -> str:
        from unicodedata import combining, east_asian_width

        prefix = f"{self.file}, line" if self.file else "Line"
        excerpt = "".join(c if c.isprintable() else " " for c in self._text_before + self._text_after)
        width = sum(1 + (east_asian_width(c) in "WF") for c in self._text_before if not combining(c))
        return (
            f"{prefix} {self.line}, column {self.column}:\n    {excerpt.rstrip()}\n    {' ' * width}^\n{self.problem}"
        )
