"""The data panel and downloads, in a real browser."""

import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import dagwright as dw
from dagwright.editor.core import data_tasks
from dagwright.present.numbers import format_number
from dagwright.tables.progress import report_progress

CURRENT_ESTIMATE = "[data-task=estimate] .result:not(.stale) .point-estimate"


def write_data(effect=1.0):
    """Write data in which c confounds x and y, and also causes w."""
    c, *noise = np.random.default_rng(1).normal(size=(4, 400))
    x = (c / 2 + noise[0] > 0).astype(int)
    columns = {"c": c, "x": x, "score": effect * x + c + noise[1], "w": c + noise[2]}
    pl.DataFrame(columns).write_csv("study.csv")


def write_study(edges):
    write_data()
    Path("study.dag").write_text(f'dag {{ x [exposure]; y [outcome, columns="score"]; {edges} }}')
    return "study.dag", "study.csv"


def save_and_estimate(editor):
    editor.save_file()
    return format_number(dw.estimate(dw.read_diagram("study.dag"), "study.csv").estimate, signed=True)


def click_suggestion(editor, label):
    editor.page.locator("[data-task=estimate]").get_by_role("button", name=label).click()


def test_columns_are_assigned_and_failed_implications_drawn(open_editor, host):
    files = write_study("c -> {x y}; x -> y; w")
    Path(files[0]).write_text(Path(files[0]).read_text().replace(', columns="score"', ""))
    editor = open_editor(*files)
    editor.select_tab("Data")
    expect(editor.page.locator("[data-task=estimate] .error-message")).to_contain_text("no column")
    editor.page.get_by_label("Add a column to y").select_option("score")
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(save_and_estimate(editor))
    expect(editor.page.locator("[data-task=sensitivity] .result")).to_contain_text("confounder")
    editor.page.get_by_text("Diagnostics").click()
    plots = editor.page.locator("[data-task=plots]")
    expect(plots.locator("img") if host == "server" else plots.get_by_text("installed version")).to_be_visible()
    expect(editor.verdict).to_contain_text("The data contradict")
    expect(editor.page.locator(".failure").first).to_contain_text("c is associated with w")
    editor.add_edge("c", "w")
    expect(editor.page.locator(".failure")).to_have_count(0)
    expect(editor.page.locator("[data-task=falsify] .result:not(.stale)")).to_be_visible()
    expect(editor.page.locator(".failure")).to_have_count(0)


@pytest.mark.server_only
def test_slow_job_reports_progress_is_cancellable_and_marks_stale_results(open_editor, monkeypatch):
    unblocked, stopped = threading.Event(), threading.Event()

    def estimate_slowly(state, data):
        try:
            while not unblocked.wait(0.02):
                report_progress("Slow task", 1, 4)
        finally:
            stopped.set()
        return data_tasks.run_estimate(state, data)

    monkeypatch.setitem(data_tasks.DATA_TASKS, "estimate", estimate_slowly)
    unblocked.set()
    editor = open_editor(*write_study("c -> {x y}; x -> y"))
    editor.select_tab("Data")
    estimate = editor.page.locator("[data-task=estimate]")
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(first := save_and_estimate(editor))

    unblocked.clear()
    editor.drag_pointer(editor.get_centre("c"), (400, 150))
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(first)
    stopped.clear()
    editor.select_node("c")
    editor.press_keys("Delete")
    assert editor.page.locator(CURRENT_ESTIMATE).count() == 0
    expect(estimate).to_contain_text("Out of date")
    expect(estimate).to_contain_text("Slow task")
    editor.drag_pointer(editor.get_centre("x"), (200, 200))
    assert abs(editor.get_centre("x")[0] - 200) < 10
    estimate.get_by_role("button", name="Cancel").click()
    assert stopped.wait(30)
    assert estimate.locator(".point-estimate").count() == 0

    unblocked.set()
    editor.click_button("Run")
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(second := save_and_estimate(editor))
    write_data(effect=-3)
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(third := save_and_estimate(editor))
    assert len({first, second, third}) == 3


def test_continuous_exposure_accepts_a_typed_contrast(open_editor):
    files = write_study("")
    Path(files[0]).write_text("dag { w [exposure]; score [outcome]; c -> {w score}; w -> score }")
    editor = open_editor(*files)
    editor.select_tab("Data")
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(slope := save_and_estimate(editor))
    editor.page.get_by_label("Contrast from").fill("0")
    editor.press_keys("Tab")
    expect(editor.page.get_by_label("Contrast to")).to_have_attribute("placeholder", "Required")
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(slope)
    editor.submit_text("2")
    effect = dw.estimate(dw.read_diagram(files[0]), files[1], contrast=(0, 2))
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_have_text(format_number(effect.estimate, signed=True))
    editor.select_tab("Export")
    expect(editor.page.get_by_text("contrast=['0', '2']")).to_be_attached()


def test_counts_error_offers_a_button_that_sets_the_column(open_editor):
    Path("new.dag").write_text(Path("kidney-stones.dag").read_text().replace("{", "{ patients;"))
    editor = open_editor("new.dag", "kidney-stones.csv")
    editor.select_tab("Data")
    click_suggestion(editor, "Observations per row: patients")
    assert editor.get_names(".node") == {"size", "surgery", "success"}
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_contain_text("0.0537")


def test_failed_test_between_isolated_nodes_is_not_drawn(open_editor):
    editor = open_editor(*write_study("x -> y; c; w"))
    expect(editor.page.locator(".failure", has_text="x").first).to_be_attached()
    expect(editor.page.locator(".failure", has_text="c is associated with w")).to_have_count(0)
    editor.select_tab("Data")
    expect(editor.page.locator("div.failed")).to_contain_text("c is associated with w")


@pytest.mark.core
def test_figure_and_report_can_be_downloaded(open_editor):
    editor = open_editor("kidney-stones.dag")
    editor.select_tab("Export")
    for group, name, expected_text in [("Figure", "SVG", "surgery"), ("Report", "HTML", "larger stones")]:
        buttons = editor.page.get_by_role("group", name=group, exact=True)
        file_name, content = editor.download_file(buttons.get_by_role("button", name=name).click)
        assert file_name == f"kidney-stones.{name.lower()}"
        assert expected_text in content.decode()


def test_repeated_measurements_offer_both_cluster_choices(open_editor):
    files = write_study("c -> {x y}; x -> y")
    pl.concat([pl.read_csv("study.csv").with_row_index("patient")] * 3).write_csv("study.csv")
    editor = open_editor(*files)
    editor.select_tab("Data")
    click_suggestion(editor, "Clusters: Independent rows")
    expect(editor.page.locator(CURRENT_ESTIMATE)).to_be_visible()
    editor.page.get_by_text("More options").click()
    expect(editor.page.get_by_label("Clusters")).to_have_value("False")
    editor.page.get_by_label("Clusters").select_option("")
    click_suggestion(editor, "Clusters: patient")
    expect(editor.page.locator("[data-task=estimate]")).to_contain_text("in 400 clusters")
