"""The estimation options, shared by every command that estimates an effect."""

from collections.abc import Callable
from dataclasses import dataclass, make_dataclass
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from dagwright.cli.options import Exposure, NoCluster, Outcome, resolve_cluster, split_names
from dagwright.diagram.model import Diagram
from dagwright.effects.designs import DESIGNS
from dagwright.effects.estimate import estimate
from dagwright.effects.specification.options import DECLARATIONS, Options

_SPACE_SEPARATED_OPTIONS = {"controls": 0, "instruments": 1}
"""The options that take several names, each with the fewest that it takes."""


@dataclass(frozen=True, kw_only=True)
class QueryOptions:
    exposure: Exposure = None
    outcome: Outcome = None

    def to_kwargs(self, diagram: Diagram) -> dict[str, Any]:
        """Return the options that differ from their defaults, as keyword arguments of `estimate`."""
        keywords = {k: v for k, v in vars(self).items() if v != getattr(type(self), k, None)}
        for name in keywords.keys() & {"exposure", "outcome", "mediator", *_SPACE_SEPARATED_OPTIONS}:
            keywords[name] = split_names(keywords[name], diagram.nodes)
        if keywords.keys() & {"cluster", "no_cluster"}:
            keywords["cluster"] = resolve_cluster(keywords.get("cluster"), keywords.pop("no_cluster", False))
        if "holding" in keywords:
            keywords["holding"] = _parse_holding(keywords["holding"], diagram)
        if "contrast" in keywords and len(keywords.get("exposure") or diagram.exposures) > 1:
            keywords["contrast"] = [tuple(arm.split(",")) if "," in arm else arm for arm in keywords["contrast"]]
        return keywords


def build_option_group(function: Callable[..., Any], *extra_fields: Any, **choices: tuple[str, ...]) -> Any:
    """Return a cyclopts group with each declared option that `function` takes. `choices` narrows an option's values."""
    option_fields = list(extra_fields)
    for name in DECLARATIONS:
        if name in (parameters := signature(function).parameters):
            default = parameters[name].default
            option_fields.append(_build_field(name, None if default is Signature.empty else default, choices.get(name)))
            if name == "cluster":
                option_fields.append(("no_cluster", NoCluster, False))
    group = make_dataclass("Options", option_fields, bases=(QueryOptions,), frozen=True, kw_only=True)
    group.__module__ = __name__  # Cyclopts does not look inside a class of the standard library.
    return Parameter(name="*", group=Group("Estimand and method", sort_key=0))(group)


def _build_field(name: str, default: Any, choices: tuple[str, ...] | None = None, **settings: Any) -> Any:
    declaration = DECLARATIONS[name]
    values = choices or (declaration.choices and tuple(declaration.choices()))
    value_type = Literal[values] if values else declaration.argument_type
    parameter = Parameter(
        help=declaration.help,
        consume_multiple=_SPACE_SEPARATED_OPTIONS.get(name),
        allow_leading_hyphen=name in ("contrast", "cutoff"),
        **settings,
    )
    return name, Annotated[value_type | None if default is None else value_type, parameter], default


if TYPE_CHECKING:
    EstimationOptions = QueryOptions
    StudyOptions = QueryOptions
else:
    _holding = Parameter(help="Mediators to hold fixed: m=1, m=1,2,3, or m for every value.", consume_multiple=1)
    _holding_field = ("holding", Annotated[list[str] | None, _holding], None)
    EstimationOptions = build_option_group(estimate, _holding_field)
    _design_group = Group("Study design, instead of adjustment", sort_key=0.5)
    _design_names = [name for design in DESIGNS.values() for name in design.own_options]
    _design_names = [name for name in _design_names if name not in signature(estimate).parameters]
    _design_fields = (_build_field(name, getattr(Options, name), group=_design_group) for name in _design_names)
    StudyOptions = build_option_group(estimate, _holding_field, *_design_fields)
    """The options of `estimate` and of every study design."""


def _parse_holding(arguments: list[str], diagram: Diagram) -> dict[str, list[str]]:
    values_by_mediator: dict[str, list[str]] = {}
    for text in arguments:
        names, _, values = (text, "", "") if text in diagram.nodes else text.partition("=")
        for name in split_names([names], diagram.nodes) or ():
            values_by_mediator.setdefault(name, []).extend(value for value in values.split(",") if value)
    return values_by_mediator
