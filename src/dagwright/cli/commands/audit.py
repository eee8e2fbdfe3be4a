from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dagwright.cli.graphs import load_diagram
from dagwright.cli.model_options import ModelOptions
from dagwright.cli.options import AsJson, Output, emit_result, print_error
from dagwright.cli.outputs import require_exportable
from dagwright.errors import DagwrightError
from dagwright.files import write_file
from dagwright.formula.specifications import read_specifications
from dagwright.reasoning.audit.audit import audit
from dagwright.reasoning.audit.draft import write_draft_diagram


def run(
    diagrams: Annotated[list[Path] | None, Parameter(help="One diagram file, or several.")] = None,
    /,
    *,
    options: ModelOptions | None = None,
    draft_diagram: Annotated[
        Path | None, Parameter(help="Instead of auditing, write a new diagram file with the models' variables.")
    ] = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    options = options or ModelOptions()
    if draft_diagram:
        if diagrams or output or as_json:
            raise DagwrightError("--draft-diagram takes only the models. Audit them once the draft has its edges.")
        _write_draft(draft_diagram, options)
        return
    if not diagrams:
        raise DagwrightError("Give a diagram file. To start one from the models, use --draft-diagram study.dag.")
    require_exportable(output, *diagrams, options.models)
    diagram_or_paths = diagrams if len(diagrams) > 1 else load_diagram(diagrams[0])
    result = audit(diagram_or_paths, **options.to_kwargs())
    emit_result(result, as_json, output)


def _write_draft(path: Path, options: ModelOptions) -> None:
    if path.exists():
        raise DagwrightError(f"{path} exists. Choose a new file for the draft.")
    models = read_specifications(options.to_kwargs()["formula"])
    write_file(path, write_draft_diagram([model.formula for model in models]))
    for line in models.skipped:
        if line.is_model:
            print_error(f"Not read: {line}")
    print(f"Wrote {path}. Draw its edges, for example with `dagwright edit {path}`, then audit the models under it.")
