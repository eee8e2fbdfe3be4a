"""The controls for a time-to-event outcome, in a real browser."""

from pathlib import Path

from playwright.sync_api import expect

from tests.effects.test_survival import simulate_cohort


def test_follow_up_is_declared_on_the_card_and_the_horizon_is_set(open_editor):
    simulate_cohort(200).rename(columns={"y": "death", "t": "days"}).to_csv("cohort.csv", index=False)
    Path("cohort.dag").write_text("dag { x [exposure]; death [outcome]; x -> death }")
    editor = open_editor("cohort.dag", "cohort.csv")
    editor.select_tab("Data")
    task = editor.page.locator("[data-task=estimate]")
    expect(task).to_contain_text("looks like a status")
    editor.select_node("death")
    for label, value in (("Follow-up time", "days"), ("Horizon", "0.75")):
        editor.page.get_by_label(label).fill(value)
        editor.page.get_by_label(label).press("Enter")
        editor.wait_until_idle()
    expect(task).to_contain_text("by days = 0.75 by")
