"""Removal of covariates that are collinear with one other covariate."""

from dataclasses import replace

from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import SAMPLE_ROW_COUNT
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.design.main_effects import build_main_effects_design
from dagwright.models.fitting.fitted_model import get_design_matrix
from dagwright.tables.dataset import Dataset


def drop_collinear_controls(rows: Dataset, spec: EstimationSpec) -> tuple[EstimationSpec, list[str]]:
    """Drop each covariate that is a linear function of another, before splines and interactions are built."""
    scalar_controls = [n for n in spec.controls if len(rows.columns[n].levels) < 3]
    scalar_controls.sort(key=lambda name: name != spec.estimand.group)
    if len(scalar_controls) < 2:
        return spec, []
    design = build_main_effects_design(rows, scalar_controls)

    def build_solver(dataset: Dataset) -> GramSolver:
        return GramSolver(
            dataset.map_reduce(
                lambda block: GramMatrix.from_matrix(get_design_matrix(BlockContext(block), design), None),
                design.block_row_count,
            )
        )

    if not len(build_solver(rows.sample_rows(SAMPLE_ROW_COUNT)).dropped_indices):
        return spec, []
    solver, duplicates = build_solver(rows), {}
    for column in solver.dropped_indices.tolist():
        if len(originals := solver.find_collinear_parameters(column)) == 1:
            duplicates[design.get_parameter_variables(column)[0]] = design.get_parameter_variables(originals[0])[0]
    notes = [
        f"{duplicate} is collinear with {original}, so it was dropped." for duplicate, original in duplicates.items()
    ]
    return replace(spec, controls=tuple(n for n in spec.controls if n not in duplicates)), notes
