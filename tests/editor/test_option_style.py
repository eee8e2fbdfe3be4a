"""Messages name an option as the page labels it."""

import pytest
from playwright.sync_api import expect

from dagwright.editor.core import data_tasks
from dagwright.editor.core.fields import FIELDS, list_applicable_fields
from dagwright.editor.core.option_style import ROLE_LABELS, format_editor_option
from dagwright.editor.core.renaming import rename_column
from dagwright.effects.designs import DESIGNS
from dagwright.effects.registry import list_methods
from dagwright.effects.specification.options import DECLARATIONS
from dagwright.errors import DagwrightError
from dagwright.spelling import format_option


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("cluster", None, "“Clusters”"),
        ("counts", "patients", "“Observations per row: patients”"),
        ("scale", "difference", "“Scale: Difference”"),
        ("contrast", ("PN", "open"), "“Contrast: open against PN”"),
        ("controls", ["age", "sex"], "“Adjusted: age, sex”"),
        ("match_on", None, "“Match on”"),
        ("flexible", False, "“Default models: Main effects only”"),
        ("sheet", "wave 1", "“Sheet: wave 1”"),
        ("alpha", 0.1, "--alpha 0.1"),
    ],
)
def test_option_is_named_by_its_label_or_command_line_flag(name, value, expected):
    assert format_editor_option(name, value) == expected


def test_every_declared_option_has_a_field_that_the_page_can_show():
    selections = [{"design": name} for name in DESIGNS] + [{"method": name} for name in list_methods()]
    shown_names = {
        name for options in selections for names in list_applicable_fields(options, True, True) for name in names
    }
    assert DECLARATIONS.keys() - ROLE_LABELS.keys() <= shown_names
    for name, declaration in DECLARATIONS.items():
        if declaration.choices:
            assert len(set(declaration.choices()) ^ FIELDS[name].choices.keys()) <= 1, name  # The default has no value.


@pytest.mark.parametrize(
    ("model", "old_name", "expected"),
    [
        ("y ~ log + log(log) + log.x", "log", "y ~ z + log(z) + log.x"),
        ("y ~ `a b` + C(`a b`)", "a b", "y ~ z + C(z)"),
        ("regress y c.cluster##i.x, vce(cluster cluster)", "cluster", "regress y c.z##i.x, vce(cluster z)"),
    ],
)
def test_renaming_replaces_only_columns(model, old_name, expected):
    assert rename_column(model, old_name, "z") == expected


@pytest.mark.server_only
def test_requests_and_background_jobs_use_the_labels_on_the_page(open_editor, monkeypatch):
    def raise_error(*_):
        raise DagwrightError(f"Use {format_option('target', 'overlap')} or {format_option('clip', 0.01)}.")

    monkeypatch.setattr("dagwright.editor.core.session.audit_model", raise_error)
    monkeypatch.setitem(data_tasks.DATA_TASKS, "estimate", raise_error)
    expected = "Use “Target population: Overlap (ATO)” or “Clip propensity scores at: 0.01”."
    editor = open_editor("kidney-stones.dag", "kidney-stones.csv")
    editor.select_tab("Audit")
    editor.click_button("Use the marked variables")
    expect(editor.page.locator(".terms .error-message")).to_have_text(expected)
    editor.select_tab("Data")
    expect(editor.page.locator("[data-task=estimate] .error-message")).to_have_text(expected)

    editor.page.locator("[data-task=estimate]").get_by_role("button", name="Target population").click()
    expect(editor.page.get_by_label("Target population")).to_have_value("overlap")
    editor.select_node("size")
    for label in ROLE_LABELS.values():
        expect(editor.page.get_by_role("button", name=label, exact=True)).to_be_visible()
