"""The view of the regimes' followers, the stabilised weights and each exposure's own effect."""

from dagwright.effects.results.regimes import Regime, Regimes
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Table
from dagwright.present.numbers import to_number_cell
from dagwright.present.views.effect import format_held_values, format_level
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells


@view.register
def describe_regimes(result: Regimes) -> Document:
    rows: list[list[Cell]] = [
        [format_regime(each), each.by_stage[0], each.followers, each.effective_n and round(each.effective_n)]
        for each in result.regimes
    ]
    header = ["Regime", f"At {result.stages[0]}", "To the end", "Effective sample size"]
    document: Document = [Table(header, rows, "Observations that followed each regime")]
    if result.weights:
        rows = [[each.stage, *map(to_number_cell, (each.mean, each.sd, each.maximum))] for each in result.weights]
        note = "A mean far from 1, or a large maximum, points to a wrong model or to limited positivity."
        document.append(Table(["Up to", "Mean", "SD", "Maximum"], rows, "Stabilised weights", [note]))
    if len(effects := result.stage_effects or {}) > 1:
        rows = [[name, *build_estimate_cells(effect)] for name, effect in effects.items()]
        document.append(Table(["Exposure", "Effect", *ESTIMATE_HEADER[1:]], rows, "The effect of each exposure alone"))
    return document


def format_regime(regime: Regime) -> str:
    return ", ".join(filter(None, [format_level(regime.exposure), format_held_values(regime.holding)]))
