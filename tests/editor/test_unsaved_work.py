"""No sequence of tabs, clicks, keys or saves loses or changes the user's work."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import dagwright as dw

FILE = Path("kidney-stones.dag")

# Delays every message to Python, whether it goes to the server or to a worker.
DELAY_REQUESTS = """() => {
    const [fetch, postMessage] = [window.fetch, Worker.prototype.postMessage];
    const delay = () => new Promise((resolve) => setTimeout(resolve, 300));
    window.fetch = (...parameters) => delay().then(() => fetch(...parameters));
    Worker.prototype.postMessage = function (message) { delay().then(() => postMessage.call(this, message)); };
}"""


def test_drafts_of_every_tab_are_kept_and_offered(open_editor):
    first = open_editor(FILE)
    first.add_node("age", 150, 150)
    second = first.open_another_tab()
    second.click_button("Revert to the file")
    second.add_node("sex", 150, 150)
    third = first.open_another_tab()
    third.click_button("Revert to the file")
    assert third.get_names(".node") == {"size", "surgery", "success"}
    first.page.close()
    second.page.close()

    third.page.reload()
    expect(third.banner).to_have_count(2)
    opened_names = []
    for _ in range(2):
        third.page.get_by_role("button", name="Open that work").last.click()
        opened_names += third.get_names(".node") - {"size", "surgery", "success"}
    assert sorted(opened_names) == ["age", "sex"]
    third.click_button("Discard it")
    expect(third.banner).to_have_text(re.compile("restored"))


def test_double_click_under_the_inspector_renames(open_editor):
    editor = open_editor(FILE)
    editor.page.set_viewport_size({"width": 1280, "height": 720})
    editor.select_node("size")
    box = editor.page.get_by_role("button", name="Delete").bounding_box()
    editor.press_keys("Escape")
    editor.drag_pointer(editor.get_centre("size"), (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))
    editor.press_keys("Escape")
    editor.page.mouse.dblclick(*editor.get_centre("size"), delay=60)
    expect(editor.page.get_by_label("New name")).to_be_focused()
    editor.submit_text("bulk")
    assert editor.get_names(".node") == {"bulk", "surgery", "success"}


@pytest.mark.core
def test_keys_typed_before_a_slow_reply_act_in_order(open_editor):
    editor = open_editor("new.dag")
    editor.page.evaluate(DELAY_REQUESTS)
    editor.page.keyboard.type("nweight\neacholesterol\nhdiet\n", delay=15)
    editor.wait_until_idle()
    editor.save_file()
    diagram = dw.read_diagram("new.dag")
    assert (diagram.edges, diagram.bidirected) == ((("weight", "cholesterol"),), (("diet", "weight"),))
    assert (diagram.exposures, diagram.adjusted) == (("weight",), ())
    assert all("pos" in attributes for attributes in diagram.attributes.values())


def test_text_with_an_error_is_not_saved(open_editor):
    original_text, editor = FILE.read_text(), open_editor(FILE)
    editor.click_button("Text")
    editor.text.fill("dag {\n a -> b [\n}")
    editor.click_button("Save")
    expect(editor.toast).to_contain_text("Not saved. The text has an error, so the saved file was kept. Line 2")
    expect(editor.page.locator(".save-status")).to_have_text("Unsaved changes")
    assert FILE.read_text() == original_text


@pytest.mark.server_only
@pytest.mark.parametrize("is_noticed", [True, False])
def test_diagram_survives_the_deletion_of_its_file(open_editor, is_noticed):
    original_text, editor = FILE.read_text(), open_editor(FILE)
    FILE.unlink()
    if is_noticed:
        expect(editor.page.locator(".save-status")).to_have_text("Unsaved changes")
    editor.page.reload()
    expect(editor.banner).to_contain_text("deleted from disk")
    assert editor.get_names(".node") == {"size", "surgery", "success"}
    editor.save_file()
    assert FILE.read_text() == original_text


def test_auto_layout_updates_the_bounding_box_and_its_undo_stays_in_view(open_editor):
    FILE.write_text(
        'dag { bb="800,800,1300,1100"; a [pos="900,900"]; b [pos="1200,1000"]; c [pos="1000,1050"]; a -> b -> c }'
    )
    editor = open_editor(FILE)
    editor.click_button("Auto layout")
    editor.save_file()
    left, top, right, bottom = map(float, re.search(r'bb="(.*?)"', FILE.read_text())[1].split(","))
    for attributes in dw.read_diagram(FILE).attributes.values():
        x, y = map(float, attributes["pos"].split(","))
        assert (left < x < right, top < y < bottom) == (True, True)
    editor.click_button("Undo")
    for name in "abc":
        expect(editor.get_node(name)).to_be_in_viewport()


def test_audit_repair_keeps_the_command_with_its_weights_and_clusters(open_editor):
    editor = open_editor(FILE)
    editor.select_tab("Audit")
    model = editor.page.get_by_label("Regression", exact=True)
    model.fill("probit success surgery [pw=w], vce(cluster c)")
    editor.page.locator(".terms:not(.stale) .term button").first.click()
    expect(model).to_have_value(re.compile(r"probit success surgery (i\.)?size \[pw=w\], vce\(cluster c\)"))
