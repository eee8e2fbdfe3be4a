"""What the readers of do-files and R scripts share: their output, their limits and the files that they may open."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dagwright.errors import FormulaError
from dagwright.files import FilePath, decode_text
from dagwright.formula.history import attach_history
from dagwright.formula.tree import Formula, History, Source

MAX_FILE_BYTES = 2_000_000
MAX_MODELS = 1_000
MAX_STATEMENTS = 200_000
MAX_EXPANDED_CHARACTERS = 20_000_000
MAX_DATA_CHANGES = 2_000_000
MAX_CALL_DEPTH = 30
MAX_UNROLLED_LOOP = 200
"""A longer loop over numbers is a simulation or a pass over rows, and is read once with an unknown index."""
_EXCERPT_LENGTH = 200


class ScriptLimitError(FormulaError):
    """A script exceeds a limit. Unlike other errors in a statement, this ends the reading."""


class Jump(Exception):
    """Unwinds an interpreter for a statement that leaves a loop, a function or a file."""

    def __init__(self, kind: str, value: Any = None) -> None:
        self.kind = kind
        self.value = value


@dataclass(frozen=True)
class SkippedLine:
    """A statement of a script that was not interpreted, or a model that was not audited."""

    path: str
    line: int
    text: str
    reason: str
    is_model: bool

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: {self.reason}"

    def to_dict(self) -> dict[str, str | int | bool]:
        return dict(vars(self))


@dataclass
class ScriptLog:
    """The models and skipped lines of a script and of the files that it runs."""

    path: Path
    models: list[Formula] = field(default_factory=list)
    skipped: dict[tuple[Source, str], SkippedLine] = field(default_factory=dict)
    files: set[Path] = field(default_factory=set)
    _usage: dict[str, int] = field(default_factory=dict)
    _iteration_count: int = 1
    _model_keys: set[Formula] = field(default_factory=set)

    @contextmanager
    def track_loop(self, length: int) -> Iterator[None]:
        """Refuse nested loops as soon as the product of their lengths exceeds the limit."""
        outer_count = self._iteration_count
        self._iteration_count *= length
        if self._iteration_count > MAX_STATEMENTS:
            self.count_statements(self._iteration_count)
        try:
            yield
        finally:
            self._iteration_count = outer_count

    def add_model(self, formula: Formula, source: Source, dataset: str) -> None:
        if not formula.variables:
            raise FormulaError("The model has only an intercept.")
        self.count_data_changes(len(formula.history))
        self._count("terms in its models", len(formula.terms), MAX_STATEMENTS)
        self._count("runs of estimation commands", 1, 5 * MAX_MODELS)
        formula = replace(formula, source=source, dataset=dataset)
        # A loop may fit the same model many times, on data that differ in ways that are not reproduced.
        key = replace(formula, steps=tuple(dict.fromkeys(formula.steps))) if formula.refit_obstacles else formula
        if key not in self._model_keys:
            self._model_keys.add(key)
            self._count("models", 1, MAX_MODELS)
            self.models.append(formula)

    def append_changes(self, first_index: int, changes: History) -> None:
        """Append `changes` to the history of each model from `first_index` on."""
        for index in range(first_index, len(self.models)) if changes else ():
            model = self.models[index]
            self.count_data_changes(len(model.history))
            self.models[index] = attach_history(model, (*model.history, *changes))

    def mark_conditional(self, first_index: int, condition: Source) -> None:
        """Note on each model from `first_index` on that it depends on a condition whose value is not known."""
        note = f"{condition}: the condition's value is not known, so the script may not fit this model."
        for index, model in enumerate(self.models[first_index:], first_index):
            self.count_data_changes(1 + len(model.notes))
            self.models[index] = replace(model, notes=tuple(dict.fromkeys((*model.notes, note))))

    def add_skipped(self, source: Source, text: str, reason: str, is_model: bool = False) -> None:
        excerpt = " ".join(text[: 10 * _EXCERPT_LENGTH].split())
        excerpt = excerpt if len(excerpt) <= _EXCERPT_LENGTH else f"{excerpt[:_EXCERPT_LENGTH]}..."
        reason = reason.partition("\n")[0]
        self.skipped.setdefault((source, reason), SkippedLine(source.path, source.line, excerpt, reason, is_model))

    def count_statements(self, count: int = 1) -> None:
        self._count("statements and loop iterations", count, MAX_STATEMENTS)

    def count_characters(self, count: int) -> None:
        self._count("characters", count, MAX_EXPANDED_CHARACTERS)

    def count_data_changes(self, count: int) -> None:
        self._count("changes to the data, summed over its models and copies of the data", count, MAX_DATA_CHANGES)

    def read_file(self, path: Path) -> str:
        text = read_text(path)
        self.files.add(path)
        self.count_characters(10 * len(text))  # Parsing costs far more per character than macro expansion.
        return text

    def find_included_file(self, written_path: str, suffixes: tuple[str, ...]) -> Path | None:
        """Return the script, below the main script's directory, with the longest trailing part of `written_path`."""
        root = self.path.parent.resolve()
        parts = [part for part in re.split(r"[/\\]", written_path) if part not in ("", ".", "..")][-MAX_CALL_DEPTH:]
        for start in range(len(parts)):
            try:
                candidate = root.joinpath(*parts[start:]).resolve()
                if candidate.suffix.lower() in suffixes and candidate.is_relative_to(root) and candidate.is_file():
                    return candidate
            except (OSError, ValueError, RuntimeError):
                continue
        return None

    def format_path(self, path: Path) -> str:
        return path.name if path == self.path else path.relative_to(self.path.parent.resolve()).as_posix()

    def _count(self, quantity: str, count: int, limit: int) -> None:
        self._usage[quantity] = self._usage.get(quantity, 0) + count
        if self._usage[quantity] > limit:
            raise ScriptLimitError(f"{self.path} expands to more than {limit:,} {quantity}. Split it.")


def get_file_stem(written_path: str) -> str:
    return re.split(r"[/\\]", written_path)[-1].partition(".")[0].casefold()


def read_text(path: FilePath) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise FormulaError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes.")
        return decode_text(content).removeprefix("\ufeff")
    except OSError as error:
        raise FormulaError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FormulaError(f"{path} is not a text file.") from None
