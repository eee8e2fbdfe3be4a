from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_number, to_number_cell
from dagwright.simulation.true_effect import TrueEffect


@view.register
def describe_true_effect(effect: TrueEffect) -> Document:
    document: Document = [Paragraph(format_headline(effect), "lead")]
    if effect.holding:
        held_values = (
            f"{name} at {'its value under the reference exposure' if value is None else value}"
            for name, value in effect.holding.items()
        )
        document.append(Paragraph(f"It holds {format_list(held_values)}."))
    if effect.contrast and effect.means:
        rows: list[list[Cell]] = [
            [str(x), to_number_cell(y)] for x, y in zip(effect.contrast, effect.means, strict=True)
        ]
        document.append(Table([f"{effect.exposure} set to", f"The {_format_outcome_measure(effect)}"], rows))
    source = "It is exact."
    if effect.draws:
        error = format_number(effect.monte_carlo_error, 2)
        source = f"These are means over {effect.draws:,} simulated units. The effect's Monte Carlo error is {error}."
    return [*document, Paragraph(source, "note")]


def format_headline(effect: TrueEffect) -> str:
    population = " among selected units" * (effect.target == "selected")
    if effect.contrast:
        change = f"{effect.contrast[1]} against {effect.contrast[0]}"
        if effect.target in ("treated", "untreated"):
            population = (
                f" among the {effect.target} ({effect.exposure} = {effect.contrast[effect.target == 'treated']})"
            )
        scale_text = f"{'an' if effect.scale == 'odds-ratio' else 'a'} {effect.scale.replace('-', ' ')} of"
    else:
        change, scale_text = "per unit", "an average slope of"
    return (
        f"The true {effect.kind} effect of {effect.exposure} ({change}) on the {_format_outcome_measure(effect)}"
        f"{population} is {scale_text} {format_number(effect.value)}."
    )


def _format_outcome_measure(effect: TrueEffect) -> str:
    if effect.event is None:
        return f"mean of {effect.outcome}"
    return f"probability that {effect.outcome} is {effect.event}"
