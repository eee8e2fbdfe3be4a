"""The study designs that identify an effect without an adjustment set. The report and the editor read this registry."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

from dagwright.diagram.model import Diagram
from dagwright.errors import DagwrightError, format_list
from dagwright.spelling import format_option, format_python_option


@dataclass(frozen=True)
class StudyDesign:
    """An entry of the registry. Its function returns a `DesignEstimate`, and two modules have its `name`:

    - `checks.sensitivity.NAME` defines `analyze_design(result)`;
    - `present.report.designs.NAME` defines `describe_estimand`, `describe_assumptions` and `describe_methods`.
    """

    name: str
    """Also the name of its command."""
    label: str
    function_name: str
    required_options: tuple[str, ...]
    other_options: tuple[str, ...]
    """With `required_options`, the options that only this design takes. Any of them selects it."""
    shared_options: tuple[str, ...]
    """The options of `estimate` that it takes too."""

    @property
    def own_options(self) -> tuple[str, ...]:
        return self.required_options + self.other_options

    def load_function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(import_module("dagwright"), self.function_name)
        return function

    def load_module(self, package: str) -> ModuleType:
        return import_module(f"dagwright.{package}.{self.name}")

    def list_options(self) -> tuple[str, ...]:
        return ("exposure", "outcome", *self.own_options, *self.shared_options)

    def validate_options(self, names: Collection[str]) -> None:
        """Raise if `names` lack a required option, or have one that the design would ignore."""
        if missing := [format_option(name) for name in self.required_options if name not in names]:
            raise DagwrightError(f"{self.label.capitalize()} needs {format_list(missing)}.")
        if unused := [format_option(name) for name in names if name not in self.list_options()]:
            raise DagwrightError(f"{self.label.capitalize()} does not take {format_list(unused, 'or')}.")


_ENTRIES: tuple[StudyDesign, ...] = (
    StudyDesign(
        "did",
        "difference-in-differences",
        "difference_in_differences",
        ("unit", "period"),
        ("comparison",),
        ("controls", "contrast", "event", "counts", "weights", "cluster"),
    ),
    StudyDesign(
        "rd",
        "regression discontinuity",
        "regression_discontinuity",
        ("running", "cutoff"),
        ("bandwidth",),
        ("event", "counts", "weights", "cluster", "strata", "subpopulation", "fpc", "single_psu"),
    ),
)
DESIGNS = {design.name: design for design in _ENTRIES}


def is_repeated_exposure(diagram: Diagram, option_names: Collection[str]) -> bool:
    """Whether `unit` and `period` give `estimate` a table in long format, and do not select a design for panels."""
    has_unit_effects = any(diagram.get_declared_column(node, "constant_within") for node in diagram.nodes)
    is_dynamic = bool(diagram.lagged or diagram.exposures[1:]) and not has_unit_effects
    return "period" in option_names and "comparison" not in option_names and (is_dynamic or "method" in option_names)


def find_design(diagram: Diagram, option_names: Collection[str]) -> StudyDesign | None:
    """Return the design that the options select, if any."""
    if is_repeated_exposure(diagram, option_names):
        return None
    design = next((design for design in DESIGNS.values() if set(design.own_options) & set(option_names)), None)
    if design:
        design.validate_options(option_names)
    return design


def format_design_call(name: str, **options: object) -> str:
    """Return the Python call, the command or the editor's fields that run a design, for the interface in use."""
    selector, arguments = format_option("design", name), [format_option(*item) for item in options.items()]
    if selector == format_python_option("design", name):
        return f"dw.{DESIGNS[name].function_name}({', '.join(['diagram', 'data', *arguments])})"
    return " ".join([selector, *arguments])
