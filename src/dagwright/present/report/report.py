"""`report`: the methods appendix that Tennant et al. (2021) ask for."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from dagwright.diagram.io import read_diagram
from dagwright.diagram.model import Diagram, Names
from dagwright.effects.designs import DESIGNS, is_repeated_exposure
from dagwright.effects.estimate import estimate
from dagwright.effects.specification.fixed_effects import find_fixed_effects
from dagwright.effects.specification.options import SURVEY_OPTIONS, Options, normalize_names
from dagwright.errors import DagwrightError, DiagramError, format_suggestions, require_choice
from dagwright.files import FilePath
from dagwright.formula.specifications import ColumnOverrides, read_specifications
from dagwright.present.describe import view
from dagwright.present.document import Document, get_title
from dagwright.present.formats.write import render_files, write_document
from dagwright.present.report.command import format_command
from dagwright.present.report.contents import build_document
from dagwright.present.report.methods import build_methods_paragraph
from dagwright.present.report.request import ReportRequest
from dagwright.present.report.results import ReportResults, compute_results
from dagwright.reasoning.adjustment.alternative_diagrams import Diagrams, load_named_diagrams
from dagwright.reasoning.graph.query import validate_query
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option
from dagwright.tables.io.read import read_data

SUFFIXES = (".html", ".docx", ".tex", ".pdf", ".md")
_NON_QUERY_OPTIONS = {"family", "event", "counts", "weights", "cluster", *SURVEY_OPTIONS}


@result_dataclass
class Report(Result):
    title: str
    methods: str
    """The paragraph for a paper's methods section."""
    missing: Mapping[str, str]
    """Each part that could not be computed, and why."""
    command: str | None
    checksum: str | None
    results: Mapping[str, Result]
    """Each result that the report shows."""
    _document: Document

    def save(self, path: FilePath) -> list[Path]:
        """Write the format that the suffix names, and return the paths written.

        LaTeX and Markdown put figures beside it.
        """
        require_suffix(path)
        return write_document(self._document, path)

    def export(self, path: FilePath) -> None:
        self.save(path)

    def files(self, name: str) -> dict[str, bytes]:
        """Return what `save(name)` would write, by file name."""
        require_suffix(name)
        return render_files(self._document, name)


@view.register
def describe_report(result: Report) -> Document:
    return result._document


def report(
    diagram: Diagram | FilePath,
    data: Any = None,
    exposure: Names | None = None,
    outcome: Names | None = None,
    *,
    path: FilePath | None = None,
    formula: Any = None,
    columns: ColumnOverrides | None = None,
    variables: Names | None = None,
    rivals: Diagrams | None = None,
    benchmark: Names | None = None,
    title: str | None = None,
    name: str | None = None,
    reading: Mapping[str, Any] | None = None,
    **options: Any,
) -> Report:
    """Return a study's methods appendix or, without data, its pre-registration plan.

    A part that cannot be computed says why, and is listed in `missing`.

    Args:
        path: Where to save it: .html, .docx, .tex, .pdf or .md.
        formula: Models to audit and re-analyse, with their `columns`, as in `audit`.
        variables: Variables whose estimates to correct, as in `reanalyze`. Default: all.
        rivals: Other diagrams under which to answer the question, as in `compare`.
        benchmark: Covariates against which to measure unmeasured confounding, as in `sensitivity`.
        name: What the report calls the diagram's file.
        reading: Options of `read_data`, which the report records.
        options: Those of `estimate`, or of a design such as `difference_in_differences`.
    """
    if path is not None:
        require_suffix(path)
    file = name or "diagram.dag"
    if isinstance(diagram, str | PathLike):
        file, diagram = name or Path(diagram).name, read_diagram(diagram)
    if not isinstance(diagram, Diagram):
        raise DiagramError("report takes a diagram, or the path of its file.")
    reading = dict(reading or {})
    _require_known_options(reading, signature(read_data).parameters)
    request = ReportRequest(
        diagram=diagram.with_categorical(normalize_names(options.get("controls"))),
        file_name=file,
        alternative_diagrams=dict(_name_alternative_files(rivals, file)),
        table=None if data is None else read_data(data, expected=diagram.column_names, **reading),
        read_options=reading,
        options=_drop_default_options(options | {"exposure": exposure, "outcome": outcome}),
        formula=formula,
        columns=columns or {},
        variables=normalize_names(variables) or (),
        benchmark=normalize_names(benchmark) or (),
        title=title,
    )
    request = _apply_fixed_effects(request)
    if is_repeated_exposure(diagram, request.options):
        from dagwright.present.report.long_format import unroll_request

        request = unroll_request(request)
    _validate_request(request)
    result = _build_report(compute_results(request))
    if path is not None:
        result.save(path)
    return result


def require_suffix(path: FilePath) -> None:
    require_choice("A report's suffix", Path(path).suffix.lower(), SUFFIXES)


def _apply_fixed_effects(request: ReportRequest) -> ReportRequest:
    """Return the request on the diagram that `estimate` would use, so that every section describes one analysis."""
    diagram, options = request.diagram, Options.from_arguments(request.options)
    if request.design or request.table is None or diagram.lagged or not request.exposure or len(request.outcome) != 1:
        return request
    query = request.exposure, request.outcome[0], request.holding
    if (effects := find_fixed_effects(diagram, request.table, *query, options)) is None:
        return request
    cluster = {"cluster": effects.cluster} if effects.cluster else {}
    return replace(request, diagram=effects.diagram, drawn_diagram=diagram, options={**request.options, **cluster})


def _build_report(results: ReportResults) -> Report:
    original_request = results.request.long_format or results.request
    table = original_request.table
    checksum = None if table is None else table.compute_checksum()
    document = build_document(results, checksum)
    return Report(
        title=get_title(document),
        methods=build_methods_paragraph(results),
        missing=results.missing,
        command=format_command(original_request),
        checksum=checksum,
        results={name: value for name, value in vars(results).items() if isinstance(value, Result)},
        _document=document,
    )


def _require_known_options(names: Iterable[str], valid_names: Iterable[str]) -> None:
    for name in sorted(set(names).difference(valid_names)):
        raise DagwrightError(f"There is no option {name!r}.{format_suggestions(name, valid_names)}")


def _drop_default_options(options: dict[str, Any]) -> dict[str, Any]:
    """Omit options at their default values, so that the command shows only explicit choices."""
    defaults = {name: parameter.default for name, parameter in signature(estimate).parameters.items()}
    defaults |= {name: getattr(Options, name) for design in DESIGNS.values() for name in design.own_options}
    _require_known_options(options, defaults)
    return {k: v for k, v in options.items() if v is not None and v != defaults[k]}


def _name_alternative_files(rivals: Diagrams | None, main_file: str) -> Iterator[tuple[str, Diagram]]:
    if rivals is None or rivals in ([], (), {}):
        return
    sources = [rivals] if isinstance(rivals, Diagram | str | PathLike) else rivals
    sources = sources if isinstance(sources, Mapping) else list(sources)
    used_stems = {Path(main_file).stem}
    for source, (name, diagram) in zip(sources, load_named_diagrams(sources).items(), strict=True):
        is_file = isinstance(sources, list) and not isinstance(source, Diagram)
        file = Path(str(source)).name if is_file else f"{name.replace('diagram ', 'rival-')}.dag"
        while Path(file).stem in used_stems:
            file = f"rival-{file}"
        used_stems.add(Path(file).stem)
        yield file, diagram


def _validate_request(request: ReportRequest) -> None:
    """Raise for an invalid request. Only failures caused by the diagram or data go to `missing`."""
    if request.formula is not None:
        read_specifications(request.formula, request.columns)
    elif request.columns or request.variables:
        raise DagwrightError(
            f"{format_option('columns')} and {format_option('variables')} concern models to audit. Give a formula."
        )
    for option in [*request.read_options, *["variables"] * bool(request.variables)]:
        if request.table is None:
            raise DagwrightError(f"The option {format_option(option)} needs data.")
    Options.from_arguments(request.options)
    for name in (*request.get_names("controls"), *request.benchmark):
        request.diagram.node_of(name)
    if request.design:
        if request.benchmark or request.alternative_diagrams:
            option = format_option("benchmark" if request.benchmark else "rivals")
            raise DagwrightError(f"{request.design.label.capitalize()} does not take {option}.")
        if not (request.exposure and request.outcome):
            raise DiagramError("Name the exposure and the outcome, or mark them in the diagram.")
    elif request.options.keys() - _NON_QUERY_OPTIONS or request.benchmark or request.alternative_diagrams:
        validate_query(request.diagram, request.exposure, request.outcome, request.holding)
