"""Errors are located in the text, and large diagrams and touch screens are usable."""

import random
from pathlib import Path

import pytest
from playwright.sync_api import expect

COUNT_HIDDEN_EDGES = """() => {
    const bodies = [...document.querySelectorAll(".node .body")].map((body) => body.getBoundingClientRect());
    const isHidden = (line) => Array.from({ length: 40 }, (_, step) => step).some((step) => {
        const point = line.getPointAtLength((line.getTotalLength() * step) / 39);
        const { x, y } = point.matrixTransform(line.getScreenCTM());
        return bodies.some((box) => x > box.left + 4 && x < box.right - 4 && y > box.top + 3 && y < box.bottom - 3);
    });
    return [...document.querySelectorAll(".edge .line")].filter(isHidden).length;
}"""


def test_mistakes_are_located_without_hiding_the_line_or_moving_the_caret(open_editor):
    editor = open_editor("new.dag")
    editor.click_button("Text")
    for text, line, message in [
        ("dag {\n  a -> b\n  b -> c\n  c -> a\n  d -> a\n}", "c -> a", "has a cycle"),
        ("dag {\n  {a b -> c\n  {d e} -> f\n}", "{a b -> c", "never closed"),
    ]:
        editor.text.fill(text)
        expect(editor.page.locator(".error-line")).to_have_text(line)
        expect(editor.page.locator(".diagnostics")).to_contain_text(message)
    editor.text.fill("dag {\n  a ->\n  b -> c\n}")
    expect(editor.page.locator(".diagnostics")).to_contain_text("Line 2 ends in an arrow, which was joined to b")

    editor.text.fill("a -> b\n" * 60 + "b -> c")
    editor.wait_until_idle()
    editor.press_keys("Control+End", "[")
    expect(editor.page.locator(".error-line")).to_be_in_viewport(ratio=0.9)
    editor.click_button("Undo")
    editor.click_button("Redo")
    editor.text.focus()
    editor.press_keys("Control+Home", "ArrowDown", "x", "Control+z")
    assert editor.text.evaluate("field => field.selectionStart") == len("a -> b\n")


def test_pasted_text_with_a_mistake_is_kept_for_correction(open_editor):
    editor = open_editor("kidney-stones.dag")
    editor.page.context.grant_permissions(["clipboard-write"])
    editor.page.evaluate("text => navigator.clipboard.writeText(text)", text := "dag {\n a -> b\n b => c\n}")
    editor.press_keys("Control+v")
    expect(editor.text).to_have_value(text)
    expect(editor.page.locator(".error-line")).to_have_text("b => c")
    editor.click_button("Undo")
    assert "surgery" in editor.get_names(".node")


def test_a_pinch_zooms_and_moves_no_variable(open_editor):
    editor = open_editor("kidney-stones.dag")
    (x, y), width = editor.get_centre("size"), editor.get_node("size").bounding_box()["width"]
    session = editor.page.context.new_cdp_session(editor.page)
    for event_type, offsets in [
        ("Start", [0]),
        ("Start", [0, 80]),
        ("Move", [-20, 100]),
        ("Move", [-40, 120]),
        ("End", []),
    ]:
        points = [{"x": x + offset, "y": y, "id": index} for index, offset in enumerate(offsets)]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{event_type}", "touchPoints": points})
    editor.wait_until_idle()
    assert editor.get_node("size").bounding_box()["width"] == pytest.approx(2 * width, rel=0.05)
    assert editor.get_centre("size") == pytest.approx((x - 40, y), abs=3)
    expect(editor.page.locator(".save-status")).to_have_text("Saved")


def test_sixty_variables_are_legible_and_new_ones_open_in_view(open_editor):
    rng = random.Random(0)
    edges = (f"variable_{rng.randrange(head)} -> variable_{head}" for head in range(1, 60) for _ in range(2))
    Path("large.dag").write_text(f"dag {{ variable_30 [exposure]; {'; '.join(edges)} }}")
    editor = open_editor("large.dag")
    expect(editor.get_node("variable_30")).to_be_in_viewport()
    assert editor.page.locator(".node text").first.evaluate("text => 11 * text.getScreenCTM().a") >= 8.99
    assert editor.page.evaluate(COUNT_HIDDEN_EDGES) == 0
    editor.click_button("Side panel")
    assert editor.page.locator(".canvas").bounding_box()["width"] == 1366

    editor.drag_pointer(editor.get_centre("variable_30"), (1350, 400))
    editor.select_node("variable_30")
    editor.press_keys("a")
    expect(editor.page.get_by_label("Arrow to…")).to_be_in_viewport(ratio=1)
    editor.submit_text("added")
    expect(editor.get_node("added").locator(".body")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("edges", "warning"),
    [("x -> m -> y; x <-> y", "does not identify"), ("x -> y; x <-> y; x -> m <- y", "Adjusting for m adds bias")],
)
def test_harmful_adjustment_is_flagged_when_no_adjustment_set_exists(open_editor, edges, warning):
    Path("study.dag").write_text(f"dag {{ x [exposure]; y [outcome]; m [adjusted]; {edges} }}")
    editor = open_editor("study.dag")
    expect(editor.page.locator(".verdict.error")).to_contain_text(warning)
    editor.click_button("Remove the adjustment")
    assert editor.get_names(".node.adjusted") == set()
