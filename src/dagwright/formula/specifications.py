"""Several named models, as given in Python, in a file of models or in a script."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from dagwright.errors import FormulaError
from dagwright.files import FilePath
from dagwright.formula.r.interpreter import read_r_script
from dagwright.formula.read import Specification, read_formula
from dagwright.formula.script import MAX_MODELS, ScriptLog, SkippedLine, read_text
from dagwright.formula.stata.dofile import read_do_file

ColumnOverrides = Mapping[str, str | Iterable[str]]

_HEADING = re.compile(r"\[(.+)\]")
# Only a declaration has = before any ~, bracket or `if`.
_DECLARATION = re.compile(r"((?:(?!\sif\s)[^=~\[(])+)=(.*)")
_MODEL_FILE_LINE = re.compile(r"^(\[|\S++ *+[=~])", re.MULTILINE)
_SCRIPT_READERS = {".do": read_do_file, **dict.fromkeys((".r", ".rmd", ".qmd"), read_r_script)}
_MAX_REPORTED_LINES = 5


class Models(list[Specification]):
    """The models of a file, in order."""

    skipped: tuple[SkippedLine, ...] = ()
    """The models that could not be read, and the statements that were not interpreted."""


def read_models(path: FilePath) -> Models:
    """Read the models of a do-file, an R script (.R, .Rmd, .qmd) or a file of models. Nothing in it is run.

    Each model can be given to `audit`, `regress` or `reanalyze`. `.skipped` lists the lines that were not read.
    """
    if not isinstance(path, str | PathLike):
        raise FormulaError(f"Give the path of a script or of a file of models, not {type(path).__name__}.")
    read_script = _SCRIPT_READERS.get(Path(path).suffix.lower())
    if read_script is None:
        return _read_model_file(path)
    log = ScriptLog(Path(path))
    text = log.read_file(log.path)
    # A file of models may have any suffix. No script has its headings, declarations or bare formulas.
    if (read_script is read_do_file and _MODEL_FILE_LINE.search(text)) or _HEADING.fullmatch(
        text.strip().partition("\n")[0].strip()
    ):
        with suppress(FormulaError):
            return _read_model_file(path)
    read_script(log, text)
    if not log.models:
        refusals = [f"\n{line}" for line in log.skipped.values() if line.is_model][:_MAX_REPORTED_LINES]
        raise FormulaError(f"{path} has no model that can be read.{''.join(refusals)}")
    run_counts, run_numbers = Counter(formula.source for formula in log.models), Counter[object]()
    models = Models()
    for formula in log.models:
        assert formula.source is not None
        run_numbers[formula.source] += 1
        suffix = f" ({run_numbers[formula.source]})" if run_counts[formula.source] > 1 else ""
        models.append(Specification(f"{formula.source.path}:{formula.source.line}{suffix}", formula))
    models.skipped = tuple(sorted(log.skipped.values(), key=lambda skipped: (skipped.path, skipped.line)))
    return models


def is_single_model(models: Any) -> bool:
    return not isinstance(models, list | tuple | Mapping | PathLike)


def read_specifications(models: Any, columns: ColumnOverrides | None = None) -> Models:
    """Read one model, a list of them, a mapping from names, or the `Path` of a script or a file of models."""
    collection = (
        read_models(models) if isinstance(models, PathLike) else [models] if is_single_model(models) else models
    )
    if not 0 < len(collection) <= MAX_MODELS:
        raise FormulaError(f"Give from 1 to {MAX_MODELS:,} models, not {len(collection):,}.")
    named_models = collection.items() if isinstance(collection, Mapping) else (("", model) for model in collection)
    defaults = {node: names if isinstance(names, str) else ", ".join(names) for node, names in (columns or {}).items()}
    distinct: dict[str, Specification] = {}
    for number, (key, model) in enumerate(named_models, 1):
        specification = model if isinstance(model, Specification) else Specification("", read_formula(model))
        name = str(key) or specification.name or f"({number})"
        if name in distinct:
            raise FormulaError(f"Two models are named {name!r}. Give each its own name.")
        distinct[name] = replace(specification, name=name, columns={**defaults, **specification.columns})
    specifications = Models(distinct.values())
    specifications.skipped = getattr(collection, "skipped", ())
    return specifications


def parse_declaration(text: str) -> tuple[str, str] | None:
    """Split `node = column, column`, or return None for any other text."""
    match = _DECLARATION.fullmatch(text)
    return None if match is None else (match[1].strip().strip('"'), match[2].strip().strip('"'))


def _read_model_file(path: FilePath) -> Models:
    """Each model may follow a `[name]` and declarations, which apply to that model alone."""
    specifications = Models()
    name, columns = "", dict[str, str]()
    for line_number, statement in _split_statements(read_text(path)):
        if header := _HEADING.fullmatch(statement):
            if name or columns:
                raise FormulaError(
                    f"{path}, line {line_number}: the lines before this name lead to no model. Write "
                    "the [name], then any declarations, then the model."
                )
            name = header[1].strip()
        elif declaration := parse_declaration(statement):
            columns[declaration[0]] = declaration[1]
        else:
            try:
                specifications.append(
                    Specification(name or f"({len(specifications) + 1})", read_formula(statement), columns)
                )
            except FormulaError as error:
                raise FormulaError(f"{path}, line {line_number}: {error}") from None
            name, columns = "", {}
        if len(specifications) > MAX_MODELS:
            raise FormulaError(f"{path} has more than {MAX_MODELS:,} models.")
    if name or columns:
        raise FormulaError(f"{path} ends with a name or a declaration, which must precede a model.")
    return specifications


def _split_statements(text: str) -> list[tuple[int, str]]:
    """Join to each line those that are indented further, or that follow Stata's `///`."""
    statements: list[tuple[int, list[str]]] = []
    base_indent, continued = 0, False
    for line_number, line in enumerate(text.splitlines(), 1):
        content = line.strip()
        if not content or content.startswith(("#", "*", "//")):
            continue
        indent = len(line) - len(line.lstrip())
        if not statements or not (continued or indent > base_indent) or _HEADING.fullmatch(statements[-1][1][0]):
            statements.append((line_number, []))
            base_indent = indent
        statements[-1][1].append(content.partition("///")[0].strip())
        continued = "///" in content
    return [(line_number, " ".join(re.sub(r"\s//.*", "", p) for p in parts)) for line_number, parts in statements]
