"""A Document as a Word file, with real styles and tables, so that it can be edited."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from dagwright.errors import import_extra
from dagwright.present import document as doc
from dagwright.present.formats.cells import escape_unprintable
from dagwright.present.formats.mathtree import Term, parse_math
from dagwright.present.formats.typeset import Grid, build_grids

EMU_PER_POINT = 12_700
"""The English Metric Unit is Word's unit of length."""
TEXT_WIDTH, MAX_FIGURE_HEIGHT = 468, 540
FONT = "Times New Roman"
_XML_NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
_STYLES = {  # size, bold, space before and after, in points
    "Normal": (11, False, 0, 7), "Title": (20, True, 0, 4), "Subtitle": (11, False, 0, 14),
    "Heading 1": (14, True, 16, 5), "Heading 2": (12, True, 12, 4), "Heading 3": (11, True, 10, 3),
    "Caption": (10, True, 8, 4), "Table Text": (9, False, 1.5, 1.5), "Note": (9, False, 3, 5),
    "Code": (9, False, 2, 8),
}  # fmt: skip
_SPACED_OPERATORS = {"∣": " | ", ",": ", ", "=": " = ", "+": " + ", "−": " − ", "/": " / ", "\u2009": " "}
_PADDING_TRANSLATION = str.maketrans({"0": "\u2007", "*": "\u2007", "%": "\u2007", ".": "\xa0", ")": "\xa0"})


def to_word(document: doc.Document) -> bytes:
    file = import_extra("docx", "report").Document()
    _configure_document(file)
    file.core_properties.title = escape_unprintable(doc.get_title(document))[:255]
    for part in document:
        _add_part(file, part)
    file.save(buffer := io.BytesIO())
    # The archive's dates would make each run's file differ.
    with zipfile.ZipFile(buffer) as source_archive, zipfile.ZipFile(output := io.BytesIO(), "w") as target_archive:
        for name in source_archive.namelist():
            target_archive.writestr(zipfile.ZipInfo(name), source_archive.read(name), zipfile.ZIP_DEFLATED)
    return output.getvalue()


def _configure_document(file: Any) -> None:
    file.core_properties.author = file.core_properties.comments = ""
    file.sections[0].left_margin = file.sections[0].right_margin = 72 * EMU_PER_POINT
    for name, (size, bold, before, after) in _STYLES.items():
        style = file.styles[name] if name in file.styles else file.styles.add_style(name, 1)
        for theme_element in style.element.xpath("w:rPr | w:pPr/w:pBdr"):
            theme_element.getparent().remove(theme_element)
        style.font.name = "Courier New" if name == "Code" else FONT
        style.font.size, style.font.bold = size * EMU_PER_POINT, bold
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after = int(before * EMU_PER_POINT), int(after * EMU_PER_POINT)
        spacing.line_spacing = 1.1 if name == "Normal" else 1.0
    page_number = '<w:fldSimple w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'
    footer = file.sections[0].footer.paragraphs[0]
    footer.alignment = 1
    footer._p.append(_parse_element(page_number))


def _parse_element(xml: str) -> Any:
    from docx.oxml import parse_xml

    return parse_xml(f"<w:body {_XML_NAMESPACE}>{xml}</w:body>")[0]


def _add_paragraph(file: Any, text: str, style: str = "Normal") -> Any:
    return file.add_paragraph(escape_unprintable(text), style)


def _add_part(file: Any, part: doc.Part) -> None:
    match part:
        case doc.Title(text, subtitle):
            _add_paragraph(file, text, "Title")
            _add_paragraph(file, subtitle, "Subtitle")
        case doc.Heading(text, level):
            _add_paragraph(file, text, f"Heading {min(max(level - 1, 1), 3)}")
        case doc.Paragraph(text, tone):
            paragraph = _add_paragraph(file, text, "Note" if tone == "note" else "Normal")
            paragraph.paragraph_format.keep_with_next = tone == "lead" or text.endswith(":") or None
            for run in paragraph.runs:
                run.bold, run.italic = tone == "lead" or None, tone == "warning" or None
        case doc.Bullets(items):
            for item in items:
                _add_paragraph(file, item, "List Bullet")
        case doc.Code(text):
            _add_paragraph(file, text.rstrip(), "Code")
        case doc.Math(text, latex):
            if not (lines := parse_math(latex)):
                _add_paragraph(file, text)
            for line in lines:
                _add_formula(file, line)
        case doc.Table():
            _add_table(file, part)
        case doc.Figure():
            _add_figure(file, part)


def _add_figure(file: Any, figure: doc.Figure) -> None:
    paragraph = file.add_paragraph()
    paragraph.alignment, paragraph.paragraph_format.keep_with_next = 1, bool(figure.caption)
    shape = paragraph.add_run().add_picture(io.BytesIO(figure.image.png()))
    scale = min(1, TEXT_WIDTH * EMU_PER_POINT / shape.width, MAX_FIGURE_HEIGHT * EMU_PER_POINT / shape.height)
    shape.width, shape.height = int(shape.width * scale), int(shape.height * scale)
    shape._inline.docPr.set("descr", escape_unprintable(figure.alt))
    if figure.caption:
        _add_paragraph(file, figure.caption, "Caption").runs[0].bold = False


def _add_table(file: Any, table: doc.Table) -> None:
    if table.caption:
        _add_paragraph(file, table.caption, "Caption").paragraph_format.keep_with_next = True
    panels = build_grids(table)
    for grid in panels:
        # Built as XML: python-docx takes quadratic time to fill a table cell by cell.
        notes = table.notes if grid is panels[-1] else ()
        note_paragraphs = [_add_paragraph(file, note, "Note") for note in notes or [""]]
        note_paragraphs[0]._p.addprevious(_parse_element(_render_table_xml(grid)))


def _render_table_xml(grid: Grid) -> str:
    # Widen a narrow table by up to 20%, so that its bold header fits.
    stretch = min(1.2, 1 / sum(grid.width_fractions))
    widths = [round(20 * TEXT_WIDTH * fraction * stretch) for fraction in grid.width_fractions]
    rules = "".join(f'<w:{side} w:val="single" w:sz="8"/>' for side in ("top", "bottom"))
    margins = "".join(f'<w:{side} w:w="70" w:type="dxa"/>' for side in ("left", "right"))
    header = [_render_row_xml([(text, "") for text in grid.header], grid, is_header=True)] * any(grid.header)
    grid_columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    rows_xml = "".join([*header, *(_render_row_xml(row, grid) for row in grid.rows)])
    return (
        f'<w:tbl><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f'<w:tblBorders>{rules}</w:tblBorders><w:tblLayout w:type="fixed"/><w:tblCellMar>{margins}</w:tblCellMar>'
        f"</w:tblPr><w:tblGrid>{grid_columns}</w:tblGrid>{rows_xml}</w:tbl>"
    )


def _render_row_xml(cells: Sequence[tuple[str, str]], grid: Grid, *, is_header: bool = False) -> str:
    rule = '<w:tcBorders><w:bottom w:val="single" w:sz="4"/></w:tcBorders><w:vAlign w:val="bottom"/>'
    keep_next = "<w:keepNext/>" if is_header or not grid.is_long else ""
    xml = f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * is_header}</w:trPr>"
    for (text, padding), numeric in zip(cells, grid.numeric, strict=True):
        lines = (text + padding.translate(_PADDING_TRANSLATION)).split("\n")
        run = "<w:br/>".join(f'<w:t xml:space="preserve">{escape(line)}</w:t>' for line in lines)
        xml += (
            f'<w:tc><w:tcPr>{rule * is_header}</w:tcPr><w:p><w:pPr><w:pStyle w:val="TableText"/>{keep_next}'
            f'<w:jc w:val="{"right" if numeric else "left"}"/></w:pPr>'
            f"<w:r><w:rPr>{'<w:b/>' * is_header}</w:rPr>{run}</w:r></w:p></w:tc>"
        )
    return xml + "</w:tr>"


def _add_formula(file: Any, line: Term) -> None:
    """Add the formula as text runs, which also display without an equation editor."""
    paragraph = file.add_paragraph()
    paragraph.alignment = 1
    for text, italic, script_position in _generate_runs(line):
        font = paragraph.add_run(text).font
        font.italic = italic
        if script_position:
            setattr(font, script_position, True)


def _generate_runs(term: Term, script_position: str = "") -> Iterator[tuple[str, bool, str]]:
    match term.kind:
        case "row":
            for part in term.parts:
                yield from _generate_runs(part, script_position)
        case "fraction":
            for bracket, part in zip(("[", "] / ["), term.parts, strict=True):
                yield bracket, False, script_position
                yield from _generate_runs(part, script_position)
            yield "]", False, script_position
        case "script":
            for part, part_position in zip(term.parts, (script_position, "subscript", "superscript"), strict=True):
                yield from _generate_runs(part, part_position)
            yield " " * term.parts[0].is_sum, False, script_position
        case _:
            yield _SPACED_OPERATORS.get(term.text, term.text), term.kind == "italic", script_position
