"""Write an expression as text or LaTeX."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from dagwright.reasoning.identification.expression import Expression, Probability, Product, Ratio, Sum, list_postorder

# A part gets a name and a line of its own if it is repeated and longer, or nested deeper.
MAX_REPEATED_TERM_COUNT = 6
MAX_NESTING_DEPTH = 8

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
)

PrimeCounts = Mapping[str, int]
"""The variables in scope, each with the number of primes that it carries."""


def _format_text_name(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() else f'"{name}"'


def _format_latex_name(name: str) -> str:
    if len(name) == 1 and name.isascii() and name.isalpha():
        return name
    return rf"\text{{{name.translate(_LATEX_ESCAPES)}}}"


@dataclass(frozen=True)
class Notation:
    """Templates for each kind of expression."""

    format_name: Callable[[str], str]
    condition_separator: str
    do_template: str
    product_separator: str
    sum_template: str
    ratio_template: str
    bracket_template: str
    definition_template: str
    join_lines: Callable[[Sequence[str]], str]

    def format_names(self, names: Iterable[str], primes: PrimeCounts | None = None) -> str:
        return ", ".join(self.format_name(name) + "'" * (primes or {}).get(name, 0) for name in names)

    def format_query(self, outcome: Sequence[str], intervened: Sequence[str], given: Sequence[str]) -> str:
        """Write P(outcome | do(intervened), given)."""
        conditions = [self.do_template % self.format_names(intervened)] if intervened else []
        conditions += map(self.format_name, given)
        return f"P({self.format_names(outcome)}{self.condition_separator if conditions else ''}{', '.join(conditions)})"


TEXT_NOTATION = Notation(
    _format_text_name, " | ", "do(%s)", " ", "Σ_{%s} %s", "%s / %s", "[%s]", "Q%d", "\n  where ".join
)
LATEX_NOTATION = Notation(
    _format_latex_name,
    r" \mid ",
    r"\mathrm{do}(%s)",
    r"\, ",
    r"\sum_{%s} %s",
    r"\frac{%s}{%s}",
    r"\left[%s\right]",
    "Q_{%d}",
    lambda lines: r"\begin{array}{l} " + r" \\ ".join(lines) + r" \end{array}" if lines[1:] else lines[0],
)


def format_equation(left_side: str, root: Expression, scope_variables: Iterable[str], notation: Notation) -> str:
    """Write `left_side = root`, then the definition of each named part."""
    formatter = _ExpressionFormatter(notation, _number_definitions(root))
    lines = [f"{left_side} = {formatter.format_expanded(root, dict.fromkeys(scope_variables, 0))}"]
    for part in formatter.definition_numbers:
        primes = dict.fromkeys(part.free, 0)
        lines.append(f"{formatter.format_operand(part, primes)} = {formatter.format_expanded(part, primes)}")
    return notation.join_lines(lines)


def _number_definitions(root: Expression) -> dict[Expression, int]:
    """Number the parts to define separately, which bounds both the length and the recursion."""
    parts = list_postorder(root)
    use_counts = Counter(inner for part in parts for inner in part.parts)
    term_counts, depth, definitions = dict[Expression, int](), dict[Expression, int](), []
    for part in parts[:-1]:
        term_counts[part] = sum(term_counts[inner] for inner in part.parts) or 1
        depth[part] = 1 + max((depth[inner] for inner in part.parts), default=0)
        if depth[part] > MAX_NESTING_DEPTH or (use_counts[part] > 1 and term_counts[part] > MAX_REPEATED_TERM_COUNT):
            term_counts[part] = depth[part] = 1
            definitions.append(part)
    return {part: number for number, part in enumerate(reversed(definitions), 1)}


@dataclass(frozen=True)
class _ExpressionFormatter:
    notation: Notation
    definition_numbers: Mapping[Expression, int]

    def format_operand(self, part: Expression, primes: PrimeCounts, enclose: tuple[type, ...] = ()) -> str:
        if part in self.definition_numbers:
            arguments = self.notation.format_names(sorted(part.free), primes)
            return f"{self.notation.definition_template % self.definition_numbers[part]}({arguments})"
        formatted = self.format_expanded(part, primes)
        return self.notation.bracket_template % formatted if isinstance(part, enclose) else formatted

    def format_expanded(self, part: Expression, primes: PrimeCounts) -> str:
        notation = self.notation
        inline = notation is TEXT_NOTATION
        if isinstance(part, Probability):
            given = notation.condition_separator + notation.format_names(part.given, primes) if part.given else ""
            return f"P({notation.format_names(part.of, primes)}{given})"
        if isinstance(part, Sum):
            inner = {**primes, **{name: primes.get(name, -1) + 1 for name in part.over}}
            summed_names = notation.format_names(part.over, inner)
            return notation.sum_template % (summed_names, self.format_operand(part.body, inner))
        if isinstance(part, Ratio):
            enclose = (Sum, Product, Ratio) if inline else ()
            return notation.ratio_template % tuple(self.format_operand(side, primes, enclose) for side in part.parts)
        # A sum extends to the end of its product, so only the last factor needs no brackets.
        enclose_early = (Sum, Ratio) if inline else (Sum,)
        formatted = [self.format_operand(factor, primes, enclose_early) for factor in part.parts[:-1]]
        formatted += [self.format_operand(factor, primes) for factor in part.parts[-1:]]
        return notation.product_separator.join(formatted) or "1"
