"""A Document as LaTeX with booktabs tables: a fragment to \\input, or a whole document."""

from collections.abc import Sequence

from dagwright.present import document as doc
from dagwright.present.formats import latex_text
from dagwright.present.formats.latex_text import escape_latex, replace_symbols
from dagwright.present.formats.markdown import AttachmentHandler
from dagwright.present.formats.mathtree import split_math_lines
from dagwright.present.formats.typeset import Grid, build_grids

_SECTION_COMMANDS = {1: "section", 2: "section", 3: "subsection"}
_PACKAGES = {
    "amsmath": "$",
    "booktabs": r"\toprule",
    "array": r"\arraybackslash",
    "longtable": r"\begin{longtable}",
    "threeparttable": r"\begin{threeparttable}",
    "adjustbox": r"\adjustbox",
    "tikz": r"\begin{tikzpicture}",
}
_PAGE_PREAMBLE = r"""\usepackage[margin=1in]{geometry}
\ifpdftex\pdfminorversion=7\fi
\usepackage{float}
\usepackage[font=small,labelfont=bf,labelsep=period,skip=6pt]{caption}
\floatplacement{table}{H}
\floatplacement{figure}{H}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.6em}
\setlength{\emergencystretch}{3em}
\raggedbottom"""


def to_latex(document: doc.Document, attach: AttachmentHandler, *, standalone: bool) -> str:
    body = "\n\n".join(text for part in document if (text := _render_part(part, attach)))
    packages = ",".join(name for name, marker in _PACKAGES.items() if marker in body) or "amsmath"
    usepackage_line = f"\\usepackage{{{packages}}}"
    if not standalone:
        return "\n".join([f"% The preamble needs {usepackage_line}", *latex_text.build_font_fallbacks(body), body, ""])
    preamble = [r"\documentclass{article}", usepackage_line, *latex_text.build_font_preamble(body), _PAGE_PREAMBLE]
    environment = f"\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"
    return "\n".join([*latex_text.build_engine_comment(body), *preamble, environment])


def _wrap_in_environment(name: str, *lines: str, options: str = "") -> str:
    return "\n".join([f"\\begin{{{name}}}{options}", *filter(None, lines), f"\\end{{{name}}}"])


def _render_part(part: doc.Part, attach: AttachmentHandler) -> str:
    match part:
        case doc.Title(text, subtitle):
            return _wrap_in_environment(
                "center", f"{{\\LARGE {escape_latex(text)}\\par}}\\medskip", escape_latex(subtitle)
            )
        case doc.Heading(text, level):
            return f"\\{_SECTION_COMMANDS.get(level, 'subsubsection')}*{{{escape_latex(text)}}}"
        case doc.Paragraph(text, tone):
            font = {"lead": r"\bfseries", "note": r"\small", "warning": r"\itshape"}.get(tone)
            return f"{{{font} {escape_latex(text)}\\par}}" if font else escape_latex(text)
        case doc.Bullets(items):
            return _wrap_in_environment("itemize", *(f"\\item {escape_latex(i)}" for i in items)) if items else ""
        case doc.Code(text):
            lines = "\\\\\n".join(map(_render_code_line, text.splitlines()))
            return _wrap_in_environment("flushleft", r"\ttfamily\small\frenchspacing", lines)
        case doc.Math(_, latex):
            return _wrap_in_environment(
                "center", "\n\n".join(map(_render_math_line, split_math_lines(replace_symbols(latex))))
            )
        case doc.Table():
            return _render_table(part)
        case doc.Figure(image, _, caption):
            graphic = image.tikz() or f"\\includegraphics{{{attach('.pdf', image.pdf())}}}"
            fitted = f"\\adjustbox{{max width=\\linewidth,max totalheight=0.8\\textheight}}{{%\n{graphic}}}"
            return _wrap_in_environment("figure", r"\centering", fitted, _render_caption(caption))


def _render_code_line(line: str) -> str:
    # Not verbatim, which users' text could end. Checksums and paths may break across lines.
    words = [
        r"\allowbreak{}".join(escape_latex(word[start : start + 32]) for start in range(0, len(word), 32))
        for word in line.split(" ")
    ]
    return r"\mbox{}" + "\\ ".join(words).replace("'", r"\textquotesingle{}")


def _render_math_line(latex: str) -> str:
    """Let a line break between factors; a fraction cannot break, so it shrinks to fit."""
    if r"\frac" in latex or r"\begin" in latex:
        return f"\\adjustbox{{max width=\\linewidth}}{{$\\displaystyle {latex}$}}"
    latex = latex.replace(r"\left[", r"\Bigl[").replace(r"\right]", r"\Bigr]")
    latex = latex.replace(r"\,", r"\penalty0\,").replace(r"}, ", r"},\penalty900 ")
    return f"$\\displaystyle\\relpenalty=900 {latex}$"


def _render_caption(text: str) -> str:
    return f"\\caption{{{escape_latex(text)}}}" if text else ""


def _render_table(table: doc.Table) -> str:
    blocks, panels = [], build_grids(table)
    for grid in panels:
        caption = _render_caption(table.caption) if grid is panels[0] else ""
        notes = escape_latex(" ".join(table.notes)) if grid is panels[-1] else ""
        blocks.append((_render_long_table if grid.is_long else _render_short_table)(grid, caption, notes))
    return "\n\n".join(blocks)


def _render_short_table(grid: Grid, caption: str, notes: str) -> str:
    lines = [_render_header(grid), *_render_body(grid), r"\bottomrule"]
    tabular = _wrap_in_environment("tabular", *lines, options=_render_column_spec(grid))
    if notes:
        table_notes = _wrap_in_environment("tablenotes", f"\\item {notes}", options="[para,flushleft]")
        tabular = _wrap_in_environment("threeparttable", tabular, r"\footnotesize", table_notes)
    return _wrap_in_environment("table", r"\centering", caption, _select_font_size(grid), tabular)


def _render_long_table(grid: Grid, caption: str, notes: str) -> str:
    lines = [caption and caption + r"\\", _render_header(grid), r"\endfirsthead", _render_header(grid), r"\endhead"]
    lines += [r"\bottomrule", r"\endfoot", *_render_body(grid)]
    # longtable increments the table counter even when it has no caption.
    counter_reset = "" if caption else r"\addtocounter{table}{-1}"
    longtable = _wrap_in_environment("longtable", *lines, options=_render_column_spec(grid))
    notes = notes and f"\n{{\\footnotesize\\noindent {notes}\\par}}"
    return f"{{{_select_font_size(grid)}\\setlength{{\\LTpost}}{{3pt}}\n{longtable}{counter_reset}}}{notes}"


def _select_font_size(grid: Grid) -> str:
    return r"\footnotesize\setlength{\tabcolsep}{4pt}" if sum(grid.width_fractions) > 0.75 else r"\small"


def _render_column_spec(grid: Grid) -> str:
    if not grid.wraps:
        return "{" + "".join("r" if numeric else "l" for numeric in grid.numeric) + "}"
    columns = (
        f"  >{{\\ragged{'left' if numeric else 'right'}\\arraybackslash}}"
        f"p{{\\dimexpr{fraction - 0.0005:.3f}\\linewidth-2\\tabcolsep}}\n"
        for numeric, fraction in zip(grid.numeric, grid.width_fractions, strict=True)
    )
    return "{\n" + "".join(columns) + "}"


def _render_header(grid: Grid) -> str:
    if not any(grid.header):
        return r"\toprule"
    return f"\\toprule\n{_render_row([(text, '') for text in grid.header], grid)}\n\\midrule"


def _render_body(grid: Grid) -> list[str]:
    return [_render_row(row, grid) for row in grid.rows]


def _render_row(cells: Sequence[tuple[str, str]], grid: Grid) -> str:
    texts = []
    for (text, padding), numeric in zip(cells, grid.numeric, strict=True):
        lines = list(map(escape_latex, text.split("\n")))
        if grid.wraps:
            cell = r"\newline ".join(line.replace(r"\_", r"\_\allowbreak{}") for line in lines)
        elif len(lines) > 1:
            options = f"[t]{{@{{}}{'r' if numeric else 'l'}@{{}}}}"
            cell = _wrap_in_environment("tabular", r"\\".join(lines), options=options)
        else:
            cell = lines[0]
        texts.append(f"{cell}\\phantom{{{escape_latex(padding)}}}" if padding else cell)
    # A row that began with "(" would be read as an option of the rule above it.
    return ("{}" if texts[0].startswith("(") else "") + " & ".join(texts) + r" \\"
