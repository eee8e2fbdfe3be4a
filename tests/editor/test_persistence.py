"""Edits persist through external changes, concurrent tabs, reloads and server restarts."""

import json
from hashlib import sha256
from pathlib import Path
from string import Template

import pytest
from playwright.sync_api import expect

import dagwright as dw

FILE = Path("kidney-stones.dag")


def append_text(text):
    FILE.write_text(FILE.read_text() + text)


@pytest.mark.server_only
def test_external_change_is_reloaded_or_reported_as_conflict(open_editor):
    editor = open_editor(FILE)
    FILE.write_text(FILE.read_text().replace("size", "bulk"))
    expect(editor.get_node("bulk")).to_be_visible()

    editor.toggle_role("bulk", "Adjusted")
    append_text("# theirs\n")
    editor.click_button("Save")
    expect(editor.banner).to_contain_text("was changed on disk")
    assert FILE.read_text().endswith("# theirs\n")
    editor.click_button("Load that version")
    assert editor.get_names(".node.adjusted") == set()
    editor.click_button("Undo")
    assert editor.get_names(".node.adjusted") == {"bulk"}


def test_save_from_second_tab_reports_conflict(start_server, open_tab):
    server = start_server(FILE)
    first, second = open_tab(server), open_tab(server)
    first.toggle_role("size", "Adjusted")
    second.toggle_role("size", "Unmeasured")
    first.save_file()
    second.click_button("Save")
    expect(second.banner).to_contain_text("another tab")
    assert dw.read_diagram(FILE).adjusted == ("size",)
    second.click_button("Overwrite with mine")
    assert dw.read_diagram(FILE).latent == ("size",)
    expect(first.get_node("size")).to_contain_class("latent")
    first.click_button("Undo")
    assert first.get_names(".node.adjusted") == {"size"}


def test_draft_is_restored_after_reload_and_server_restart(start_server, open_tab):
    original_text = FILE.read_text()
    server = start_server(FILE, port=None)
    editor = open_tab(server)
    editor.add_node("age", 150, 150)
    x_offset = editor.get_centre("age")[0] - editor.get_centre("size")[0]
    editor.page.reload()
    expect(editor.banner).to_contain_text("restored")
    assert (editor.get_centre("age")[0] - editor.get_centre("size")[0]) * x_offset > 0
    editor.click_button("Undo")
    assert "age" not in editor.get_names(".node")
    editor.click_button("Redo")

    server.close()
    editor.click_button("Text")
    editor.text.fill(editor.text.input_value() + "# typed while it was down\n")
    expect(editor.banner.first).to_contain_text("The server has stopped")
    expect(editor.page.locator(".stale-notice")).to_be_visible()
    with editor.page.expect_download() as download:
        editor.click_button("Download mine")
    assert "typed while" in download.value.path().read_text()
    editor.page.close()

    assert FILE.read_text() == original_text
    editor = open_tab(start_server(FILE, port=None))
    expect(editor.banner).to_contain_text("restored")
    editor.save_file()
    assert "age" in dw.read_diagram(FILE).nodes
    assert FILE.read_text().startswith("# Charig")
    assert FILE.read_text().endswith("# typed while it was down\n")


@pytest.mark.parametrize("text", ["dag { a -> b -> a }", "dag {\n a -> \n"])
def test_file_with_syntax_error_opens_in_text_pane(open_editor, text):
    FILE.write_text(text)
    editor = open_editor(FILE)
    expect(editor.text).to_have_value(text)
    expect(editor.page.locator(".diagnostics .error-message")).to_be_visible()
    editor.text.fill("dag { a -> b }")
    assert editor.get_names(".edge") == {"a -> b"}


# The keys and JSON that the released editor stores. "$id" is a hash of the file's resolved path.
RELEASED_DRAFT = r"""{
  "sketch": {
    "text": "dag {\n  surgery [exposure]\n  success [outcome]\n  surgery -> size -> success\n}\n",
    "places": [["size", 100, 0], ["success", 200, 100], ["surgery", 0, 100]],
    "scale": 1,
    "holding": ["size"],
    "model": "success ~ surgery",
    "options": {"counts": "patients", "target": "treated", "held": {"size": "small"}}
  },
  "saved": {"text": "dag { a -> b }\n", "version": "$version"},
  $extra
}"""
RELEASED_HISTORY = r"""
  "past": [{"text": "dag { a -> b }\n", "places": [], "scale": 1, "holding": [], "model": "", "options": {}}],
  "page": "0b7e6f0c-3d0a-4c59-9a55-1f6f2f4f8a10"
"""


@pytest.mark.parametrize(
    ("storage", "key", "extra"),
    [
        ("localStorage", "dagwright unsaved $id 0b7e6f0c-3d0a-4c59-9a55-1f6f2f4f8a10", '"time": 1790000000000'),
        ("sessionStorage", "dagwright latest $id", RELEASED_HISTORY),
    ],
    ids=["closed tab", "reloaded tab"],
)
@pytest.mark.server_only
def test_draft_from_released_editor_is_restored(open_editor, storage, key, extra):
    FILE.write_text("dag { a -> b }\n")
    file_id, version = (sha256(text.encode()).hexdigest()[:24] for text in (str(FILE.resolve()), FILE.read_text()))
    item = [key.replace("$id", file_id), Template(RELEASED_DRAFT).substitute(version=version, extra=extra)]
    editor = open_editor(FILE, "kidney-stones.csv")
    editor.page.add_init_script(
        f"localStorage.clear(); sessionStorage.clear(); {storage}.setItem(...{json.dumps(item)})"
    )
    editor.page.reload()

    expect(editor.banner).to_contain_text("restored")
    assert editor.get_names(".edge") == {"surgery -> size", "size -> success"}
    assert editor.get_names(".node.held") == {"size"}
    expect(editor.get_node("size")).to_have_attribute("transform", "translate(100 0)")
    editor.select_tab("Audit")
    expect(editor.page.get_by_label("Regression", exact=True)).to_have_value("success ~ surgery")
    editor.select_tab("Data")
    for label, value in [
        ("Observations per row", "patients"),
        ("Target population", "treated"),
        ("Hold size at", "small"),
    ]:
        expect(editor.page.get_by_label(label)).to_have_value(value)
    editor.save_file()
    assert FILE.read_text() == json.loads(item[1])["sketch"]["text"]
    if storage == "sessionStorage":
        editor.click_button("Undo")
        assert editor.get_names(".edge") == {"a -> b"}
