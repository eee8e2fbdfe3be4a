"""Strings with special characters, and a document that contains every type of part."""

from dagwright.present import document as doc
from dagwright.present.numbers import to_number_cell, to_p_value_cell

SPECIAL_STRINGS = [
    "<script>alert(1)</script>",
    "50% & $x_1",
    "=SUM(A1)",
    "#let x = 1",
    "a|b",
    "教育水平",
    "[bold]*a* _b_ `c`",
    r"\input{x} ~^",
    "(β → γ ≤ 1)",
    "Доход --flag",
]

FRONT_DOOR = doc.Math(
    "P(y | do(x)) = Σ_m P(m | x) Σ_x' P(y | m, x') P(x')",
    r"P(\mathit{lung\_cancer} \mid \operatorname{do}(x)) = \sum_{m} P(m \mid x)\,"
    r"\frac{\sum_{x'} P(y \mid m, x')\,P(x')}{P(\text{教育 50\%})^{2}}",
)


def build_special_document():
    rows = [[name, -1.5 * 10 ** (index % 4), to_p_value_cell(index / 11)] for index, name in enumerate(SPECIAL_STRINGS)]
    return [
        doc.Title(f"Effect of {SPECIAL_STRINGS[1]}", SPECIAL_STRINGS[0]),
        doc.Heading(SPECIAL_STRINGS[3]),
        *(doc.Paragraph(name) for name in SPECIAL_STRINGS),
        doc.Bullets(SPECIAL_STRINGS),
        doc.Code("\n".join(SPECIAL_STRINGS)),
        FRONT_DOOR,
        doc.Table([SPECIAL_STRINGS[2], "Estimate", "p"], rows, SPECIAL_STRINGS[1], [SPECIAL_STRINGS[4]]),
    ]


def build_wide_table(columns=14, rows=3):
    header = ["Variable", *(f"Model number {n}" for n in range(columns))]
    body = [[f"term_{row}", *(to_number_cell(-1234.5 * (row + 1) - n) for n in range(columns))] for row in range(rows)]
    return doc.Table(header, body, "Many models")
