"""Each format, read back by an independent parser or program."""

import csv
import io
import re

import docx
import lxml.html
import pytest
from markdown_it import MarkdownIt

import dagwright as dw
from dagwright.present import document as doc
from dagwright.present.formats.mathtree import parse_math
from dagwright.present.formats.typeset import build_grids
from dagwright.present.formats.write import SUFFIXES, render_files, write_document
from tests.present.programs import compile_latex, extract_pdf_text, require_chinese_font
from tests.present.samples import FRONT_DOOR, SPECIAL_STRINGS, build_special_document, build_wide_table

PICTURE = dw.draw(dw.parse_diagram('dag { cause [pos="0,0"] effect [pos="1,0"] cause -> effect }'))


class FakePlot:
    """Like a plot from matplotlib, it has ids in its SVG, and no TikZ."""

    png, pdf = PICTURE.png, PICTURE.pdf

    def svg(self):
        return PICTURE.svg().replace("<g ", '<g id="axes" ')

    def tikz(self):
        return None


def render_bytes(document, suffix):
    return render_files(document, f"a{suffix}")[f"a{suffix}"]


def join_leaf_text(term):
    return term.text + "".join(map(join_leaf_text, term.parts))


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_text_is_escaped_in_html_and_markdown(suffix):
    text = render_bytes(build_special_document(), suffix).decode()
    page = lxml.html.fromstring(text if suffix == ".html" else MarkdownIt().enable("table").render(text))
    for xpath in ("//li", "//tbody/tr/td[1]"):
        assert [element.text_content() for element in page.xpath(xpath)] == SPECIAL_STRINGS
    assert set(SPECIAL_STRINGS) <= {element.text_content() for element in page.xpath("//p")}
    assert not page.xpath("//script | //em | //strong | //a")


@pytest.mark.parametrize("text", ["1. one", "- b", "> c", "---", "+ d", "&amp;", "<b@c.de>", "a_b_"])
def test_markdown_paragraphs_start_no_block(text):
    html = MarkdownIt().render(render_bytes([doc.Paragraph(text)], ".md").decode())
    paragraph = lxml.html.fromstring(html)
    assert (paragraph.tag, paragraph.text, len(paragraph)) == ("p", text, 0)


def test_html_page_has_no_external_resources():
    figures = [PICTURE.figure("One"), doc.Figure(FakePlot(), "A plot", "Two")]
    text = render_bytes([*build_special_document(), *figures], ".html").decode()
    page = lxml.html.fromstring(text)
    assert [source[:5] for source in page.xpath("//@src | //@href")] == ["data:"]
    assert not re.search(r"@import|url\(", text)
    assert page.xpath("//figcaption/text()") == ["Figure 1. One", "Figure 2. Two"]
    assert page.xpath("//mfrac")


def test_csv_escapes_formulas_and_keeps_numbers():
    cells = ["=SUM(A1)", "+a", "-2+3", "@x", "\t=1", "教育", "-1.5", -1 / 3, doc.FormattedNumber(-2e-9, "0")]
    text = render_bytes([doc.Table(["=h"], [[cell] for cell in cells])], ".csv").decode("utf-8-sig")
    assert [row[0] for row in csv.reader(io.StringIO(text))] == [
        *("'=h", "'=SUM(A1)", "'+a", "'-2+3", "'@x", "' =1", "教育"),
        *("-1.5", repr(-1 / 3), "-2e-09"),
    ]


def test_word_contains_text_tables_equations_and_pictures():
    document = [*build_special_document(), PICTURE.figure("One"), doc.Paragraph("\x00\x1b")]
    file = docx.Document(io.BytesIO(render_bytes(document, ".docx")))
    assert set(SPECIAL_STRINGS) <= {paragraph.text for paragraph in file.paragraphs}
    assert [row.cells[0].text for row in file.tables[0].rows[1:]] == SPECIAL_STRINGS
    formula = next(element for element in file.paragraphs if element.text.startswith("P(lung_cancer | do(x))"))
    assert formula.text.endswith("] / [P(教育 50%)2]")
    assert [run.text for run in formula.runs if run.font.superscript] == ["2"]
    assert file.inline_shapes[0].width.pt == pytest.approx(PICTURE._scene.size.real, abs=1)


@pytest.mark.parametrize("engine", ["typst", "xelatex"])
def test_text_is_escaped_in_pdf(engine, tmp_path):
    require_chinese_font()
    path = tmp_path / ("a.pdf" if engine == "typst" else "a.tex")
    write_document(build_special_document(), path)
    text = "".join((extract_pdf_text(path) if engine == "typst" else compile_latex(path, engine)).split())
    for name in SPECIAL_STRINGS:
        assert text.count(name.replace(" ", "")) >= 3, name


@pytest.mark.parametrize("suffix", [".pdf", ".tex"])
def test_wide_and_long_tables_keep_every_number_on_the_page(suffix, tmp_path):
    table = build_wide_table(columns=14, rows=70)
    figures = [PICTURE.figure("β → γ ≤ 1"), doc.Figure(FakePlot(), "A plot")]
    write_document([table, *figures], path := tmp_path / f"my report{suffix}")
    text = (extract_pdf_text(path) if suffix == ".pdf" else compile_latex(path)).replace("−", "-")
    assert {cell.text for row in table.rows for cell in row[1:]} <= set(text.split())
    assert text.count("Variable") > len(build_grids(table))
    assert text.count("cause") == 2


def test_a_latex_fragment_names_all_the_packages_that_it_needs(tmp_path):
    table = doc.Table(["[a]", "b"], [["(x)", 1.5], ["*", None]], "χ² test", ["A note."])
    formula = doc.Math("", r"\sum_{\text{age}} P(y)")
    write_document([table, formula, build_wide_table()], tmp_path / "part.tex", standalone=False)
    usepackage_line = (tmp_path / "part.tex").read_text().split("needs ")[1].splitlines()[0]
    paper = tmp_path / "paper.tex"
    preamble = r"\documentclass{article}\usepackage[margin=1in]{geometry}" + usepackage_line
    paper.write_text(preamble + r"\begin{document}\input{part}\end{document}")
    assert {"[a]", "(x)", "1.500"} <= set(compile_latex(paper).split())


def test_decimal_points_line_up():
    (grid,) = build_grids(doc.Table(["", "b"], [["a", -1.5], ["b", 1200], ["c", "(0.25)"]]))
    assert [row[1] for row in grid.rows] == [("−1.500", ""), ("1,200", ".000"), ("(0.25)", "")]


def test_formulas_parse_completely_or_return_no_lines():
    (line,) = parse_math(FRONT_DOOR.latex)
    assert "".join(join_leaf_text(line).split()) == ("P(lung_cancer∣do(x))=∑mP(m∣x)∑x′P(y∣m,x′)P(x′)P(教育50%)2")
    assert len(parse_math(r"\begin{array}{l} a \\ b \end{array}")) == 2
    for unknown in (r"\widehat{x}", "a}b", "{a", "x_", "{" * 5000):
        assert parse_math(unknown) == []
    assert b"x hat" in render_bytes([doc.Math("x hat", r"\widehat{x}")], ".html")


def test_markdown_figures_are_written_to_the_same_directory(tmp_path):
    write_document([PICTURE.figure()], tmp_path / "my report.md")
    assert "(my-report-figure-1.svg)" in (tmp_path / "my report.md").read_text()
    assert (tmp_path / "my-report-figure-1.svg").read_text() == PICTURE.svg()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_empty_parts_render_deterministically(suffix):
    document = [doc.Table(["a"], []), doc.Table([], []), doc.Bullets([]), doc.Code(""), build_wide_table()]
    assert render_bytes(document, suffix) == render_bytes(document, suffix)


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(dw.DagwrightError, match="no table"):
        write_document([doc.Paragraph("Words.")], path)
    with pytest.raises(dw.DagwrightError, match="suffix must be"):
        write_document([], tmp_path / "a.xyz")
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("a.csv", "old")]


def test_word_keeps_its_text_when_no_font_can_draw_a_figure():
    name = "\U00016fe4\U00018b00"  # Khitan, which few machines have a font for
    picture = dw.draw(dw.parse_diagram(f'"{name}" -> y'))
    file = docx.Document(io.BytesIO(render_bytes([picture.figure(), doc.Paragraph(name)], ".docx")))
    texts = [paragraph.text for paragraph in file.paragraphs]
    assert texts[-1] == name
    assert len(file.inline_shapes) == 1 or texts[-2].startswith("No picture. No font")
