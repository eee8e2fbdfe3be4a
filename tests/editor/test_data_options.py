"""Every option has a control, follows the data, and gives the figure that the library gives."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import dagwright as dw
from dagwright.present.numbers import format_number
from tests.editor.driver import EditorDriver

CURRENT_ESTIMATE = "[data-task=estimate] .result:not(.stale) .point-estimate"
DIAGRAM_TEXT = "dag { x [exposure]; y [outcome]; {c g} -> {x y}; x -> y }"


def simulate_frame(effect=1.0):
    rng = np.random.default_rng(0)
    c, g = rng.normal(size=300).round(2), rng.choice(["north", "south"], 300)
    x = 1 * (c / 2 + rng.normal(size=300) > 0)
    return pd.DataFrame({"c": c, "g": g, "x": x, "y": (effect * x + c + rng.normal(size=300)).round(2), "w": 1.5 + x})


def expect_estimate(editor, data, text=DIAGRAM_TEXT, **options):
    effect = dw.estimate(dw.parse_diagram(text), data, **options)
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(format_number(effect.estimate, signed=True))


@pytest.fixture(autouse=True)
def write_diagram(examples):
    Path("study.dag").write_text(DIAGRAM_TEXT)


def test_sheet_and_missing_code_are_chosen_kept_and_exported(open_editor):
    frame = simulate_frame()
    with pd.ExcelWriter("study.xlsx") as workbook:
        frame.head(2).to_excel(workbook, sheet_name="codebook", index=False)
        frame.assign(y=frame.y.where(frame.index % 40 > 0, -99)).to_excel(workbook, sheet_name="wave 1", index=False)
    editor = open_editor("study.dag", "study.xlsx")
    editor.select_tab("Data")
    expect(editor.page.locator(".error-message")).to_contain_text("several sheets")
    editor.page.get_by_label("Sheet", exact=True).select_option("wave 1")
    editor.page.locator("[data-task=estimate]").get_by_role("button", name="Missing-value codes: y=-99").click()
    expect_estimate(editor, frame[frame.index % 40 > 0])
    editor.page.get_by_text("More options").click()
    editor.page.get_by_label("Sampling weights").select_option("w")
    editor.select_tab("Export")
    expect(editor.page.get_by_label("Python", exact=True)).to_contain_text("sheet='wave 1', missing=['y=-99'])")

    frame = simulate_frame(effect=3).drop(columns="w")
    frame.assign(y=frame.y.where(frame.index % 40 > 0, -99)).to_csv("second.csv", index=False)
    editor.drop_file("second.csv")
    expect(editor.toast).to_contain_text("Reset for these data: “Sampling weights”, “Sheet”")
    expect_estimate(editor, frame[frame.index % 40 > 0])


def test_read_options_of_the_command_apply_to_a_dropped_file(start_server, context):
    frame = simulate_frame()
    for name, effect in (("first.csv", 1), ("second.csv", 2)):
        frame = simulate_frame(effect)
        frame.assign(y=frame.y.where(frame.index % 9 > 0, 0.5)).to_csv(name, index=False, sep=";", decimal=",")
    page = context.new_page()
    page.goto(start_server("study.dag", "first.csv", read_options={"missing": ["y=0.5"], "decimal": ","}).url)
    editor = EditorDriver(page)
    editor.drop_file("second.csv")
    expect(page.locator(".datafile")).to_contain_text("second.csv")
    expect_estimate(editor, dw.read_data("second.csv", missing=["y=0.5"], decimal=","))


def test_empty_adjustment_set_and_subgroups_are_shown_as_estimated(open_editor):
    Path("study.dag").write_text(text := "dag { x [exposure]; y [outcome]; {c g x} -> y }")
    simulate_frame().to_csv("study.csv", index=False)
    editor = open_editor("study.dag", "study.csv")
    empty_set = editor.page.get_by_role("button", name="No covariates")
    expect(empty_set).to_have_attribute("aria-pressed", "false")
    empty_set.click()
    expect(empty_set).to_have_attribute("aria-pressed", "true")
    editor.select_tab("Data")
    expect_estimate(editor, "study.csv", text, controls=[])
    editor.page.get_by_text("More options").click()
    editor.page.get_by_label("Subgroups").select_option("g")
    expect(editor.page.locator("[data-task=estimate]").get_by_role("row", name="north").first).to_be_visible()


def test_documents_and_prose_are_refused_by_name_and_keep_the_data(open_editor):
    with zipfile.ZipFile("notes.docx", "w") as archive:
        archive.writestr("word/document.xml", "<document/>")
    Path("notes.txt").write_text("Dear all,\n\nAge, sex and pay matter, we think, but\nwe are not sure.\nBest wishes\n")
    editor = open_editor("kidney-stones.dag", "kidney-stones.csv")
    editor.select_tab("Data")
    for name, message in (("notes.docx", "is a document"), ("notes.txt", "does not look like a table")):
        editor.drop_file(name)
        expect(editor.toast).to_contain_text(message)
    expect(editor.page.locator(".datafile")).to_contain_text("kidney-stones.csv")


def test_dropped_script_is_audited_and_can_start_a_diagram(open_editor):
    Path("paper.do").write_text("* Modèles\nglobal controls c\nregress y x\nregress y x $controls\n", encoding="cp1252")
    editor = open_editor("new.dag")
    editor.drop_file("paper.do")
    editor.click_button("Start a diagram from its variables")
    assert editor.get_names(".node") == {"c", "x", "y"}
    editor.click_button("Text")
    editor.text.fill("dag { c -> {x y}; x -> y }")
    audit = editor.page.locator(".script-audit .terms:not(.stale)")
    for text in ("paper.do:3", "paper.do:4", "biased"):
        expect(audit).to_contain_text(text)


def test_audit_follows_a_rename_and_an_unreadable_model_blocks_no_export(open_editor, capsys):
    editor = open_editor("kidney-stones.dag")
    editor.select_tab("Audit")
    model = editor.page.get_by_label("Regression", exact=True)
    model.fill("logit success i.surgery##i.size, vce(cluster size)")
    editor.select_node("size")
    editor.page.get_by_label("Name", exact=True).fill("bulk")
    editor.press_keys("Enter")
    expect(model).to_have_value("logit success i.surgery##i.bulk, vce(cluster bulk)")
    model.fill("success ~ (")
    editor.wait_until_idle()
    editor.select_tab("Export")
    with editor.page.expect_download():
        editor.page.get_by_role("group", name="Report").get_by_role("button", name="HTML").click()
    expect(editor.toast).to_contain_text("omits the regression")
    exec(editor.page.get_by_label("Python", exact=True).inner_text())
    assert "bulk" in capsys.readouterr().out


def test_exported_python_runs_where_sensitivity_does_not_apply(open_editor, capsys):
    Path("study.dag").write_text("dag { x [exposure]; y [outcome]; x -> g -> y; x <-> y }")
    simulate_frame().to_csv("study.csv", index=False)
    editor = open_editor("study.dag", "study.csv")
    editor.select_tab("Data")
    refusal = editor.page.locator("[data-task=sensitivity] .error-message").inner_text()
    editor.select_tab("Export")
    exec(editor.page.get_by_label("Python", exact=True).inner_text())
    output = capsys.readouterr().out
    assert "front-door" in output
    assert refusal[:30] in output
