"""The controls of a study design, in a real browser."""

from playwright.sync_api import expect


def test_difference_in_differences_is_selected_estimated_and_exported(open_editor, host):
    editor = open_editor("castle-doctrine.dag", "castle-doctrine.csv")
    page, error = editor.page, editor.page.locator("[data-task=estimate] .error-message")
    editor.select_tab("Data")
    expect(error).to_contain_text("“Design: Difference-in-differences” “Unit: state” “Period: year”")
    page.get_by_label("Design").select_option("did")
    expect(error).to_have_text("Difference-in-differences needs “Unit” and “Period”.")
    page.get_by_label("Unit", exact=True).select_option("state")
    page.get_by_label("Period", exact=True).select_option("year")
    page.get_by_label("Comparison group").select_option("never-treated")
    expect(page.locator("[data-task=estimate] .result:not(.stale) .point-estimate")).to_have_text("+0.0194")
    expect(page.locator("[data-task=sensitivity]")).to_contain_text("difference in trends")
    page.get_by_text("Diagnostics", exact=True).click()
    expect(page.locator("[data-task=plots]")).to_contain_text(
        "Event study" if host == "server" else "installed version"
    )
    editor.select_tab("Export")
    expect(page.get_by_label("Python")).to_contain_text("dw.difference_in_differences(diagram, data, unit='state'")
