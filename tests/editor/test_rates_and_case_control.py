"""The fields for person-time, selection weights and matched sets, in a real browser."""

from pathlib import Path

from playwright.sync_api import expect

import dagwright as dw
from dagwright.present.numbers import format_number
from tests.editor.test_data import CURRENT_ESTIMATE
from tests.effects.test_rates import GRAPH, TABLE


def test_person_time_and_selection_weights_are_set_on_nodes(open_editor):
    TABLE.assign(w=2).to_csv("study.csv", index=False)
    Path("study.dag").write_text(f"dag {{ {GRAPH} S [selected] y -> S }}")
    editor = open_editor("study.dag", "study.csv")
    for node, label, column in (("y", "Person-time", "years"), ("S", "Selection weights", "w")):
        editor.select_node(node)
        editor.page.get_by_label(label).fill(column)
        editor.press_keys("Enter")
    editor.save_file()
    effect = dw.estimate(dw.read_diagram("study.dag"), "study.csv")
    assert effect.person_time == "years"
    editor.select_tab("Data")
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(format_number(effect.estimate, signed=True))
    expect(editor.page.get_by_label("Matched sets")).to_have_count(1)
