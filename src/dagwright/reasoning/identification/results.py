"""The result of `identify`."""

from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING

from dagwright.diagram.edges import NodePair
from dagwright.diagram.model import Diagram
from dagwright.errors import format_list
from dagwright.reasoning.adjustment.check import ControlCheck
from dagwright.reasoning.graph.query_result import QueryResult
from dagwright.reasoning.identification.formula import Formula
from dagwright.reasoning.identification.instruments import Instrument
from dagwright.reasoning.identification.non_identifiability import NonIdentifiabilityReason
from dagwright.result import Result, result_dataclass

if TYPE_CHECKING:
    from dagwright.reasoning.missingness.recoverability import Recoverability


@result_dataclass
class GFormulaStage(Result):
    """One step of the g-formula: condition on `controls`, then set `node`."""

    node: str
    controls: tuple[str, ...]


@result_dataclass
class Identification(QueryResult):
    given: tuple[str, ...] = ()
    strategy: str | None = None
    """One of "adjustment", "front-door", "g-formula", "id-formula", "odds-ratio", or None."""
    controls: tuple[str, ...] = ()
    """What the strategy conditions on, besides `given`."""
    minimal: tuple[str, ...] = ()
    """A subset of the covariates that is sufficient, and from which none can be dropped."""
    optimal: bool = False
    reasons: Mapping[str, str] = field(default_factory=dict)
    """The reason for including each covariate."""
    mediators: tuple[str, ...] = ()
    stages: tuple[GFormulaStage, ...] = ()
    formula: Formula | None = None
    population: str | None = None
    """The population that the effect describes, if the sample is selected."""
    censoring: str | None = None
    """For a time-to-event outcome with drawn censoring: given what it is independent."""
    obstacle: NonIdentifiabilityReason | None = None
    measure: tuple[str, ...] = ()
    measure_links: tuple[NodePair, ...] = ()
    """With the latent nodes in `measure`, a minimal set whose measurement identifies the effect."""
    instruments: tuple[Instrument, ...] = ()
    """Searched for only if the effect is not identified."""
    adjusted: ControlCheck | None = None
    """The verdict on the nodes marked adjusted, if any are."""
    missing_data: "Recoverability | None" = None
    """What recovers the effect, if the analysis uses a node that an `observes` node marks as incomplete."""
    _diagram: Diagram = field(compare=False)

    def __bool__(self) -> bool:
        return self.identified

    @property
    def identified(self) -> bool:
        return self.formula is not None

    @property
    def supported(self) -> bool:
        """False if no formula was found, yet it is not proven that none exists."""
        return self.obstacle is None or self.obstacle.kind != "undecided"

    @property
    def no_effect(self) -> bool:
        """Whether the diagram itself implies that the exposure cannot change the outcome."""
        query = self._query
        exposure_descendants = query.graph.remove_edges(into=query.holding).get_descendants(query.exposure)
        return not exposure_descendants & (query.outcome | query.graph.to_bitset(self.given))

    @property
    def designs(self) -> Mapping[str, str]:
        """For each study design that the diagram allows, by its command, a description of how it would apply."""
        from dagwright.reasoning.identification.discontinuity import describe_discontinuity_design
        from dagwright.reasoning.panel.design import describe_panel_design

        if len(self.exposure) > 1 or len(self.outcome) > 1 or self.holding or self.given:
            return {}
        query = self._diagram, self.exposure[0], self.outcome[0]
        descriptions = {
            "did": describe_panel_design(*query),
            "rd": describe_discontinuity_design(*query, self.identified),
        }
        return {name: text for name, text in descriptions.items() if text}

    @property
    def verdict(self) -> str:
        effect = f"effect of {format_list(self.exposure)} on {format_list(self.outcome)}"
        if self.holding:
            effect = f"direct {effect}, holding {format_list(self.holding)} fixed,"
        if self.given:
            effect = f"{effect.rstrip(',')}, at given values of {format_list(self.given)},"
        if not self.supported:
            return f"Dagwright cannot tell whether the {effect} is identified in this sample."
        if not self.identified and "did" in self.designs:
            return f"The {effect} is not identified by the measured variables alone, but panel data can identify it."
        return f"The {effect} is {'' if self.identified else 'not '}identified."

    @property
    def explanation(self) -> str:
        """The verdict, with the strategy or else the obstacle and the remedies."""
        return " ".join([self.verdict, *self.get_explanation_sentences()])

    def get_explanation_sentences(self) -> list[str]:
        """Return what `explanation` says after the verdict."""
        sentences = [self.obstacle.explanation] if self.obstacle else []
        if self.no_effect and not self.obstacle:
            qualifier = f" that avoids {format_list(self.holding)}" if self.holding else ""
            sentences.append(f"The diagram has no causal path{qualifier}, so it implies an effect of 0.")
        sentences += [
            self._describe_strategy(),
            self.censoring or "",
            self.population or "",
            *self.designs.values(),
            *self._describe_remedies(),
        ]
        if verdict := self.missing_data:
            sentences += [verdict.explanation * verdict.recoverable, *verdict.reasons.values()]
        return [sentence for sentence in sentences if sentence]

    def _describe_strategy(self) -> str:
        controls = format_list(self.controls)
        adjustment_clause = f", adjusting for {controls}" if controls else ""
        match self.strategy:
            case "adjustment" if not self.minimal:
                precision_note = f" Adjusting for {controls} adds precision." if controls else ""
                return f"No {'further ' if self.given else ''}adjustment is needed.{precision_note}"
            case "adjustment":
                return f"Adjust for {controls}."
            case "front-door":
                return (
                    "No adjustment set is valid, but the whole effect passes through "
                    f"{format_list(self.mediators)}. Use the front-door formula{adjustment_clause}."
                )
            case "g-formula":
                return "No single adjustment set is valid. Use the g-formula, which adjusts in stages."
            case "id-formula":
                return "No adjustment set identifies it, but a general formula does."
            case "odds-ratio":
                return (
                    "Such a case-control sample gives no risks or differences, but it does give "
                    f"the {'conditional ' if controls else ''}odds ratio{adjustment_clause}."
                )
        return ""

    def _describe_remedies(self) -> list[str]:
        sentences = []
        confounders = [f"the confounders behind {a} <-> {b}" for a, b in self.measure_links]
        if self.measure or confounders:
            sentences.append(f"Measuring {format_list([*self.measure, *confounders])} would identify it.")
        if self.obstacle:
            from dagwright.reasoning.panel.fixed_effects import suggest_constant_within

            sentences += suggest_constant_within(self._diagram)
        if self.instruments:
            sentences.append(
                f"{format_list((iv.text for iv in self.instruments), 'or', max_items=5)} can serve as an "
                "instrument, under further assumptions such as a linear effect."
            )
        return sentences
