"""Escape text as LaTeX source, and build the font preamble for its scripts."""

import re
import unicodedata

from dagwright.present.formats.cells import escape_unprintable
from dagwright.present.formats.symbols import LATEX_SYMBOLS

_ASCII_ESCAPES = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ",
}  # fmt: skip
_MATH_COMMANDS = (
    {sign: f"\\{name}" for name, sign in LATEX_SYMBOLS.items()}
    | {"−": "-", "⫫": r"\perp\!\!\!\perp", "′": "'", "✓": r"\surd", "✗": r"\times", "µ": r"\mu"}
    | {sign: f"_{digit}" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {sign: f"^{digit}" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
)
# Characters that every engine can typeset with its default font.
_LATIN = "\x00-\u0125\u0128-\u0137\u0139-\u013e\u0141-\u0148\u014a-\u0165\u0168-\u017e–—‘’“”•†‡€"
_CJK = "\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_SYMBOL_CHARACTERS = "".join(_MATH_COMMANDS)
_OTHER_SCRIPT_PATTERN = f"[^{_LATIN}{_CJK}{_SYMBOL_CHARACTERS}]"
_SPECIAL_PATTERN = re.compile(
    f"(?P<CJK>[{_CJK}]{{1,12}})|(?P<Script>[Α-ω]*{_OTHER_SCRIPT_PATTERN}(?:{_OTHER_SCRIPT_PATTERN}|[Α-ω])*)|[{_SYMBOL_CHARACTERS}]"
)
_FONTS = {
    "CJK": ("Noto Serif CJK SC", "Noto Sans CJK SC", "Songti SC", "SimSun", "FandolSong-Regular"),
    "Script": ("DejaVu Sans", "Arial Unicode MS", "Arial"),
}


def escape_latex(text: str) -> str:
    text = re.sub(r"[^\w ]|_", lambda c: _ASCII_ESCAPES.get(c[0], c[0]), escape_unprintable(text))
    return replace_symbols(re.sub(r"([-,'])(?=\1)", r"\1{}", text))


def replace_symbols(source: str) -> str:
    """Replace the characters of `source` that the default fonts lack with LaTeX commands."""
    return _SPECIAL_PATTERN.sub(_replace_match, unicodedata.normalize("NFC", source))


def _replace_match(match: re.Match[str]) -> str:
    if match.lastgroup:
        return f"\\dagwright{match.lastgroup}{{{match[0]}}}"
    return f"\\ensuremath{{{_MATH_COMMANDS[match[0]]}}}"


def _find_scripts(body: str) -> list[str]:
    return [script for script in _FONTS if f"\\dagwright{script}{{" in body]


def build_engine_comment(body: str) -> list[str]:
    return ["% !TEX program = xelatex"] if _find_scripts(body) else []


def build_font_fallbacks(body: str) -> list[str]:
    """Lines that leave other scripts to the fonts of the document that inputs `body`."""
    return [f"\\providecommand{{\\dagwright{script}}}{{}}%" for script in _find_scripts(body)]


def build_font_preamble(body: str) -> list[str]:
    """Lines that load a font for each script in `body`. A glyph that is missing is an error."""
    lines = [
        r"\usepackage{iftex}",
        r"\iftutex\usepackage{fontspec}\else\usepackage[T1]{fontenc}\usepackage{lmodern}\fi",
    ]
    if scripts := _find_scripts(body):
        lines.append(r"\iftutex\else\PackageError{dagwright}{This text needs xelatex or lualatex}{}\stop\fi")
        lines.append(r"\tracinglostchars=3")
    for script in scripts:
        font_selection = f"\\def\\font{script}{{}}"
        for font in reversed(_FONTS[script]):
            load_command = f"\\newfontfamily\\font{script}{{{font}}}[Scale=0.92]"
            font_selection = f"\\IfFontExistsTF{{{font}}}{{{load_command}}}{{%\n  {font_selection}}}"
        macro_body = f"\\mbox{{\\font{script} #1}}\\allowbreak"
        lines += [font_selection, f"\\NewDocumentCommand\\dagwright{script}{{m}}{{{macro_body}}}"]
    return lines
