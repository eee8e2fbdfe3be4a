"""Terminal rendering, and conversion of results to data frames."""

import io
import subprocess
import sys

import pytest

from dagwright import DagwrightError
from dagwright.present import display
from dagwright.present import document as doc
from dagwright.present.formats.cells import measure_text_width
from dagwright.present.formats.text import TerminalRenderer
from dagwright.present.numbers import to_number_cell, to_p_value_cell
from tests.present.samples import SPECIAL_STRINGS, build_special_document, build_wide_table


def test_numbers_align_right_and_wide_characters_count_twice():
    table = doc.Table(["Term", "n", "Range"], [["教育", 1200, "1 to 2"], ["age", 7, "-1 to 20"]])
    assert TerminalRenderer().render_document([table]).splitlines() == [
        "Term      n     Range",
        "────  ─────  ────────",
        "教育  1,200    1 to 2",
        "age       7  -1 to 20",
    ]


@pytest.mark.parametrize("width", [60, 80])
def test_a_wide_table_is_split_and_no_number_is_truncated(width):
    table = build_wide_table(columns=25)
    long_name = doc.Table(["Name", "Why", "b"], [["n" * 200, "word " * 50, -1234567.5]])
    text = TerminalRenderer(width).render_document([table, long_name, doc.Paragraph("教育" * 90)])
    assert max(map(measure_text_width, text.splitlines())) <= width
    assert all(cell.text in text.split() for row in table.rows for cell in row[1:])
    assert "-1,234,568" in text.split()


@pytest.mark.parametrize("width", [5, 20, 100])
def test_numbers_stay_whole_at_any_width(width):
    table = doc.Table(["Name", "Estimate", "95% CI"], [["n" * 120, -1234567.5, "-1,234,567 to 7,654,321"]])
    text = TerminalRenderer(width).render_document([table])
    assert "-1,234,568" in text.split()
    assert "-1,234,567 to 7,654,321" in text
    assert text.count("n") % 120 == 0


def test_rich_markup_and_emoji_codes_stay_literal():
    name = "[red]a[/red]:smile:[/]"
    document = [doc.Table([name], [[name]]), doc.Paragraph(f"{name} " * 5, "lead")]
    text = TerminalRenderer(40).render_document(document)
    assert text.count(name) == 7
    assert "\x1b" not in text


def test_users_text_is_neither_markup_nor_an_escape():
    text = TerminalRenderer().render_document([*build_special_document(), doc.Paragraph("\x1b[2J\x9b\r\u202e")])
    assert all(name in text for name in SPECIAL_STRINGS)
    assert text.endswith(r"\x1b[2J\x9b\r\u202e")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437"])
def test_legacy_encodings_use_ascii_fallbacks(encoding, monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", output)
    display.print_document(build_special_document())
    text = output.buffer.getvalue().decode(encoding)
    assert "->" in text
    assert r"\u6559" in text


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_frames_contain_the_main_table_unrounded(library, monkeypatch):
    interval = doc.FormattedInterval.from_limits((0.123456789, 2.0), "0.1235 to 2.000")
    rows = [["a", to_number_cell(1 / 3), interval, to_p_value_cell(1e-9)], ["b", 2, None, to_p_value_cell(0.5)]]
    document = [build_wide_table(), doc.Table(["", "b", "95%", "b"], rows, is_main=True)]
    monkeypatch.setattr(display, "describe", lambda _: document)
    frame = display.to_frame(None, library)
    assert list(frame.columns) == ["name", "b", "95% low", "95% high", "b (2)"]
    assert [frame[name][0] for name in frame.columns] == ["a", 1 / 3, 0.123456789, 2.0, 1e-9]


def test_to_frame_raises_without_a_table(monkeypatch):
    monkeypatch.setattr(display, "describe", lambda _: [doc.Paragraph("Yes.")])
    with pytest.raises(DagwrightError, match="no table"):
        display.to_frame(None)


def test_printing_loads_no_heavy_library():
    code = (
        "import sys, dagwright; print(dagwright.parse_diagram('a -> b')); "
        "assert not {'numpy', 'rich', 'polars', 'pygraphviz'} & set(sys.modules)"
    )
    assert b"a -> b" in subprocess.check_output([sys.executable, "-c", code])
