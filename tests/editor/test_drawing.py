"""Editing on the canvas and the live analysis, in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

import dagwright as dw

DAGITTY = """dag {
bb="0,0,1,1"
A [pos="0.200,0.200"]
D [outcome,pos="0.800,0.700"]
E [exposure,pos="0.200,0.700"]
A -> D [pos="0.700,0.200"]
A -> E
E -> D
}"""


@pytest.mark.core
def test_new_diagram_is_drawn_estimated_and_saved(open_editor):
    editor = open_editor("new.dag")
    for name, x, y in [("size", 450, 200), ("surgery", 250, 450), ("success", 650, 450)]:
        editor.add_node(name, x, y)
    assert editor.get_centre("surgery") == pytest.approx((250, 450), abs=2)
    editor.add_edge("size", "surgery")
    editor.add_edge("size", "success")
    editor.add_edge("surgery", "success")
    editor.toggle_role("surgery", "Exposure")
    editor.toggle_role("success", "Outcome")
    assert editor.get_names(".edge.biasing") == {"size -> surgery", "size -> success"}
    assert editor.get_names(".edge.causal") == {"surgery -> success"}
    editor.click_button("Add size")
    expect(editor.verdict).to_contain_text("Controlling for size identifies the effect")
    assert editor.get_names(".edge.biasing") == set()

    editor.drop_file("kidney-stones.csv")
    editor.page.get_by_label("Observations per row").select_option("patients")
    editor.page.get_by_label("Contrast").select_option(label="open against PN")
    expect(editor.page.locator(".result:not(.stale) .point-estimate")).to_have_text("+0.0537")
    editor.save_file()
    saved = dw.read_diagram("new.dag")
    assert (saved.edges, saved.adjusted) == (dw.read_diagram("kidney-stones.dag").edges, ("size",))


def test_fixes_persist_through_undo_save_and_reload(open_editor):
    original_text = Path("voting-rights.dag").read_text()
    editor = open_editor("voting-rights.dag")
    editor.toggle_role("race", "Exposure")
    for control in ("ideology", "gender", "case"):
        editor.toggle_role(control, "Adjusted")
    expect(editor.verdict).to_contain_text("does not identify the effect of race on decision")
    editor.click_button("Drop ideology")
    expect(editor.verdict).to_contain_text("case and gender identifies the effect of race")
    editor.press_keys("Control+z")
    assert editor.get_names(".node.adjusted") == {"case", "gender", "ideology"}

    editor.click_button("For a direct effect, add age and education")
    expect(editor.verdict).to_contain_text("identifies the direct effect of race on decision")
    editor.click_button("Undo")
    editor.click_button("Redo")
    editor.save_file()
    editor.page.reload()
    assert editor.get_names(".node.adjusted") == {"age", "case", "gender"}
    assert editor.get_names(".node.held") == {"education", "ideology"}
    saved_text = Path("voting-rights.dag").read_text()
    assert dw.parse_diagram(saved_text).exposures == ("race",)
    for marker in ("#", "->"):
        assert [line for line in original_text.splitlines() if marker in line] == [
            line for line in saved_text.splitlines() if marker in line
        ]


def test_audit_updates_after_repairs_and_diagram_edits(open_editor):
    editor = open_editor("voting-rights.dag")
    case = " + ".join(c.to_text() for c in dw.read_diagram("voting-rights.dag").columns("case"))
    editor.select_tab("Audit")
    model = editor.page.get_by_label("Regression", exact=True)
    model.fill(f"decision ~ democrat + black + female + {case}")
    race, ideology = (editor.page.locator(f'.term[data-node="{n}"]') for n in ("race", "ideology"))
    expect(race.locator(".tag")).to_contain_text("biased")
    expect(editor.page.locator(".terms.stale")).to_have_count(0)
    race.get_by_role("button", name="Total: drop ideology").click()
    expect(race.locator(".tag")).to_have_text("total effect")
    assert "democrat" not in model.input_value()
    editor.click_button("Undo")
    for node in ("age", "education"):
        expect(ideology.locator(".tag")).to_contain_text("biased")
        editor.select_node(node)
        editor.press_keys("Delete")
    expect(ideology.locator(".tag")).to_have_text("total effect")
    expect(race.locator(".tag")).to_have_text("direct effect")
    model.fill("decision ~ blak")
    expect(editor.page.locator(".panel .error-message")).to_contain_text("Did you mean 'black'")


def test_diagram_is_editable_with_keyboard_only(open_editor):
    editor = open_editor("new.dag")
    editor.press_keys("n")
    editor.submit_text("x")
    editor.press_keys("e", "a")
    editor.submit_text("y")
    editor.press_keys("n")
    editor.submit_text("c")
    for head in "xy":
        editor.press_keys("a")
        editor.submit_text(head)
    editor.press_keys("h")
    editor.submit_text("y")
    editor.press_keys("Enter")
    editor.submit_text("cause")
    editor.press_keys(".", "Enter")
    editor.submit_text("a reason")
    editor.press_keys("/")
    editor.submit_text("y")
    editor.press_keys("o", "l", "Shift+ArrowDown")
    fix_button = editor.page.get_by_role("button", name="Add cause")
    for _ in range(20):
        if not fix_button.evaluate("button => button.matches(':focus')"):
            editor.page.keyboard.press("Tab")
    editor.press_keys("Enter")
    editor.save_file(use_keyboard=True)
    diagram = dw.read_diagram("new.dag")
    assert diagram.edges == (("cause", "x"), ("cause", "y"), ("x", "y"))
    assert (diagram.bidirected, diagram.adjusted) == ((("cause", "y"),), ("cause",))
    assert (diagram.exposures, diagram.outcomes) == (("x",), ("y",))
    assert diagram.links["cause", "->", "x", 0]["why"] == "a reason"
    editor.press_keys("ArrowLeft")
    assert editor.get_names(".node.is-selected") in ({"x"}, {"cause"})


def test_pointer_gestures_edit_pan_and_zoom(open_editor):
    editor = open_editor("kidney-stones.dag")
    editor.add_edge("success", "surgery")
    assert "success -> surgery" in editor.get_names(".edge")
    assert "surgery -> success" not in editor.get_names(".edge")
    editor.add_edge("surgery", "size")
    expect(editor.toast).to_contain_text("cycle: size → success → surgery → size")
    assert editor.get_names(".edge.highlighted") == {"size -> success", "success -> surgery"}

    editor.add_edge("size", "success", "<->")
    editor.add_edge("size", (120, 160))
    editor.submit_text("pain")
    editor.page.mouse.click(*editor.get_edge_midpoint("size -> surgery"))
    expect(editor.page.get_by_label("Reason")).to_have_value("surgeons kept open surgery for the larger stones")
    editor.click_button("Delete")
    expected_edges = {"size -> success", "size <-> success", "success -> surgery", "size -> pain"}
    assert editor.get_names(".edge") == expected_edges

    original_centre = editor.get_centre("size")
    editor.drag_pointer(editor.get_centre("pain"), (800, 170))
    editor.drag_pointer(editor.get_edge_midpoint("size -> pain"), (500, 130))
    assert editor.get_edge_midpoint("size -> pain") == pytest.approx((500, 130), abs=40)
    editor.drag_pointer((40, 600), (70, 620))
    assert editor.get_centre("pain") == pytest.approx((830, 190), abs=10)
    assert editor.get_centre("size") == pytest.approx((original_centre[0] + 30, original_centre[1] + 20), abs=2)
    width = editor.get_node("size").bounding_box()["width"]
    editor.click_button("Zoom in")
    assert editor.get_node("size").bounding_box()["width"] == pytest.approx(1.2 * width, abs=1)


def test_hover_highlights_path_and_click_applies_adjustment_set(open_editor):
    editor = open_editor("kidney-stones.dag")
    editor.page.locator(".path.biasing").hover()
    assert editor.get_names(".edge.highlighted") == {"size -> surgery", "size -> success"}
    editor.page.locator(".adjustment-set").click()
    assert editor.get_names(".node.adjusted") == {"size"}
    expect(editor.page.locator(".path.blocked")).to_contain_text("blocked by size")


@pytest.mark.core
def test_text_pane_syncs_with_canvas_and_marks_errors(open_editor):
    editor = open_editor("new.dag")
    editor.click_button("Text")
    editor.text.fill('dag {\n  a [exposure, colour="red"] # mine\n  b [outcome]\n  a -> b\n}')
    assert editor.get_names(".edge.causal") == {"a -> b"}
    editor.select_node("b")
    editor.page.get_by_label("Name", exact=True).select_text()
    editor.submit_text("a b")
    valid_text = 'dag {\n  a [exposure, colour="red"] # mine\n  "a b" [outcome]\n  a -> "a b"\n}'
    expect(editor.text).to_have_value(valid_text)

    editor.text.fill(valid_text.replace("[outcome]", "[pos=1]"))
    expect(editor.page.locator(".diagnostics")).to_contain_text("Line 3")
    expect(editor.page.locator(".error-line")).to_contain_text("[pos=1]")
    expect(editor.page.locator(".sidebar.stale .stale-notice")).to_be_visible()
    editor.toggle_role("a", "Adjusted")
    expect(editor.toast).to_contain_text("The text has an error")
    editor.press_keys("Control+z")
    expect(editor.text).to_have_value(valid_text)
    expect(editor.page.locator(".stale")).to_have_count(0)


def test_pasted_dagitty_code_keeps_its_layout_and_units(open_editor):
    editor = open_editor("new.dag")
    editor.page.context.grant_permissions(["clipboard-write"])
    editor.page.evaluate("text => navigator.clipboard.writeText(text)", DAGITTY)
    editor.press_keys("Control+v")
    expect(editor.verdict).to_contain_text("E ← A → D")
    (ax, ay), (dx, dy), (ex, ey) = map(editor.get_centre, "ADE")
    assert (ax, dy, (dx - ex) / (ey - ay)) == pytest.approx((ex, ey, 1.2), rel=0.02)
    editor.drag_pointer((ax, ay), ((dx + ex) / 2, ay))
    editor.save_file()
    attributes = dw.read_diagram("new.dag").attributes
    assert list(map(float, attributes["A"]["pos"].split(","))) == pytest.approx([0.5, 0.2], abs=0.01)
    assert attributes["E"]["pos"] == "0.200,0.700"


def test_markup_in_names_and_labels_is_escaped(open_editor):
    markup = "<img src=x onerror=alert(1)>"
    Path("markup.dag").write_text(
        f'dag {{ "{markup}" [exposure]; __proto__ [outcome, label="<b>bold</b>"]\n'
        f'"<b>c</b>" -> {{"{markup}" __proto__}} [why="{markup}"]; "{markup}" -> __proto__ }}'
    )
    rows = (f"<b>{k % 2}</b>,{k * 7 % 5},<b>{k % 3}</b>" for k in range(90))
    Path("markup.csv").write_text("\n".join([f"{markup},__proto__,<b>c</b>", *rows]))
    editor = open_editor("markup.dag", "markup.csv")
    editor.click_button("Text")
    expect(editor.verdict).to_contain_text(markup)
    expect(editor.get_node("__proto__")).to_contain_text("<b>bold</b>")
    for tab in ("Analysis", "Export", "Data"):
        editor.select_tab(tab)
        expect(editor.page.locator(".panel")).to_contain_text(markup)
        assert editor.page.locator("b, img[src=x]").count() == 0
    expect(editor.page.locator("[data-task=estimate] .dagwright")).to_contain_text("<b>c</b>")
    assert editor.page.locator("b, img[src=x]").count() == 0
