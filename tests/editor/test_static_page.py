"""What only the static page does: links, the gallery, offline use, and its substitutes for compiled libraries."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.spatial
import scipy.special
from playwright.sync_api import expect

from dagwright.cli.app import main
from dagwright.editor.hosts.static.substitutes.sparse import csc_array
from dagwright.editor.hosts.static.substitutes.spatial import KDTree
from dagwright.examples import list_example_names
from dagwright.present.numbers import format_interval, format_number
from tests.editor.driver import create_link

CURRENT_ESTIMATE = "[data-task=estimate] .result:not(.stale)"

# Runs Python in a worker's Pyodide, with the site's own archives.
RUN_PYTHON = """async ([base, source]) => {
    const vendor = await import(`${base}vendor.js`);
    const pyodide = await vendor.loadPyodide({ indexURL: base, createPyodideModule: vendor.createPyodideModule });
    for (const name of ["editor", "numerical"]) {
        pyodide.unpackArchive(await (await fetch(`${base}${name}.zip`)).arrayBuffer(), "zip");
    }
    pyodide.registerJsModule("dagwright_special", vendor.specialFunctions);
    return pyodide.runPython(source);
}"""


@pytest.fixture
def host():
    return "static"


def expect_estimate(editor, capsys, *arguments):
    capsys.readouterr()
    assert main(["estimate", *arguments, "--json"]) == 0
    effect = json.loads(capsys.readouterr().out)
    result = editor.page.locator(CURRENT_ESTIMATE)
    expect(result.locator(".point-estimate")).to_have_text(format_number(effect["estimate"], signed=True))
    expect(result).to_contain_text(format_interval(effect["interval"]))


def test_example_is_answered_before_numerical_code_loads_and_works_offline(open_static_page, web_host, capsys):
    editor = open_static_page("index.html?example=nhefs")
    expect(editor.verdict).to_contain_text("does not identify")
    assert len(editor.page.workers) == 1
    editor.page.evaluate("navigator.serviceWorker.ready.then(() => null)")
    web_host.shutdown()
    web_host.server_close()
    editor.page.reload()
    editor.wait_until_idle()
    assert editor.page.get_by_label("Examples").locator("option").count() == len(list_example_names()) + 2
    editor.select_tab("Data")
    editor.click_button("Load the example's data")
    expect_estimate(editor, capsys, "nhefs.dag", "nhefs.csv")


def test_each_file_format_gives_the_estimate_of_the_command_line(open_static_page, capsys):
    """The CSV is large enough for polars, and has dates, a Windows encoding, clusters and an identifier."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"c": rng.normal(size=12_000), "court": rng.integers(15, size=12_000)})
    frame["filed"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=12_000), "D")).strftime(
        "%d %b %Y"
    )
    frame["région"] = rng.choice(["Genève", "Zürich", "18 and 25"], 12_000)
    frame["x"] = 1 * (frame.c + rng.normal(size=12_000) > 0)
    frame["case_id"] = [f"case {index}" for index in range(12_000)]
    Path("study.dag").write_text("dag { x [exposure] y [outcome] {c filed région} -> {x y} x -> y }", encoding="utf-8")
    editor = open_static_page(create_link("study.dag"))
    writers = {
        "study.csv": lambda table, name: table.to_csv(name, index=False, encoding="cp1252"),
        "study.dta": lambda table, name: table.head(900).to_stata(name, write_index=False, version=118),
        "study.xlsx": lambda table, name: table.head(300).to_excel(name, index=False),
    }
    for index, (name, write) in enumerate(writers.items()):
        write(frame.assign(y=index * frame.x + np.abs(frame.c) + rng.normal(size=12_000)), name)
        editor.open_file(name)
        expect(editor.page.locator(".datafile")).to_contain_text(name)
        if not index:
            editor.page.get_by_text("More options").click()
            editor.page.get_by_label("Clusters", exact=True).select_option("court")
        expect_estimate(editor, capsys, "study.dag", name, "--cluster", "court")
    frame.to_parquet("study.parquet")
    editor.open_file("study.parquet")
    expect(editor.toast).to_contain_text("needs the installed version")

    editor.select_tab("Export")
    figure_buttons = editor.page.get_by_role("group", name="Figure", exact=True)
    name, content = editor.download_file(figure_buttons.get_by_role("button", name="PNG").click)
    assert (name, content[1:4]) == ("study.png", b"PNG")
    _, content = editor.download_file(
        editor.page.get_by_role("group", name="Report").get_by_role("button", name="HTML").click
    )
    assert b"confidence interval" in content
    figure_buttons.get_by_role("button", name="PDF").click()
    expect(editor.page.locator(".error-message")).to_contain_text("needs the installed version")


def test_own_diagram_is_kept_opened_and_shared(open_static_page, context, web_host):
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    editor = open_static_page()
    editor.open_file("voting-rights.dag")
    expect(editor.toast).to_contain_text("replaced")
    editor.save_file()
    editor.add_node("âge 年齢", 120, 120)
    names = editor.get_names(".node")
    editor.click_button("Share")
    expect(editor.toast).to_contain_text("copied")
    link = editor.page.evaluate("navigator.clipboard.readText()")
    editor.page.close()

    fragment = link.removeprefix(web_host.url)
    assert re.fullmatch(r"#name=diagram\.dag&diagram=[\w-]+", fragment)
    assert open_static_page(fragment).get_names(".node") == names
    editor = open_static_page(fragment[:-20])
    expect(editor.toast).to_contain_text("link is incomplete")
    expect(editor.banner).to_contain_text("restored")
    assert editor.get_names(".node") == names


def test_a_long_job_does_not_block_edits_and_can_be_cancelled(open_static_page, capsys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(25_000, 25)).round(2)).add_prefix("c")
    frame["x"] = 1 * (frame.c0 + rng.normal(size=len(frame)) > 0)
    frame.assign(y=frame.x + np.sin(frame.iloc[:, :25]).sum(axis=1)).round(2).to_csv("study.csv", index=False)
    controls = " ".join(frame.columns[:25])
    Path("study.dag").write_text(f"dag {{ x [exposure] y [outcome] {{{controls}}} -> {{x y}} x -> y }}")
    editor = open_static_page(create_link("study.dag"))
    editor.open_file("study.csv")
    expect(editor.page.locator("[data-task=estimate] .job-progress small")).not_to_be_empty()
    editor.click_button("Text")
    editor.text.fill(text := "dag { x [exposure] y [outcome] c0 -> {x y} x -> y }")
    assert editor.get_names(".node") == {"x", "y", "c0"}
    Path("study.dag").write_text(text)
    expect_estimate(editor, capsys, "study.dag", "study.csv")


def test_substitutes_and_estimates_agree_with_the_installed_version(context, web_host, site_root, capsys):
    degrees, probabilities = np.array([[0.7], [1], [4.5], [30], [70], [450], [2e4]]), [1e-9, 0.025, 0.5, 0.975]
    statistics, scores = [0, 1e-6, 0.8, 1.1, 3, 70, 460], [-50, -6, -0.3, 0, 2, 9]
    arguments = {
        **dict.fromkeys(("ndtr", "log_ndtr"), (scores,)),
        **dict.fromkeys(("digamma", "gammaln"), (statistics[1:],)),
        **dict.fromkeys(("stdtrit", "chdtri"), (degrees.tolist(), probabilities[1:])),
        "ndtri": (probabilities,),
        "stdtr": (degrees.tolist(), scores),
        "chdtrc": (degrees.tolist(), statistics),
        "fdtrc": ([[[3]], [[80]]], degrees.tolist(), statistics),
        "fdtri": ([[[3]], [[80]]], degrees.tolist(), probabilities),
        "zeta": (2, statistics[1:]),
    }
    source = f"""
import io, json, types, dagwright as dw
from dagwright.editor.hosts.static.worker import WorkerSession
WorkerSession(types.SimpleNamespace(renderGraphviz=None))
import scipy.special
values = {{name: getattr(scipy.special, name)(*row).tolist() for name, row in {arguments!r}.items()}}
diagram = dw.parse_diagram({Path("nhefs.dag").read_text()!r})
effect = dw.estimate(diagram, io.StringIO({Path("nhefs.csv").read_text()!r}))
json.dumps([values, [effect.estimate, *effect.interval]])
"""
    page = context.new_page()
    page.goto(f"{web_host.url}service-worker.js")
    (asset_directory,) = site_root.glob("*/*/dagwright-*")
    values, figures = json.loads(page.evaluate(RUN_PYTHON, [f"{web_host.url}{asset_directory.name}/site/", source]))
    for name, row in arguments.items():
        np.testing.assert_allclose(
            values[name], getattr(scipy.special, name)(*row), rtol=1e-8, atol=1e-290, err_msg=name
        )
    capsys.readouterr()
    main(["estimate", "nhefs.dag", "nhefs.csv", "--json"])
    effect = json.loads(capsys.readouterr().out)
    assert figures == pytest.approx([effect["estimate"], *effect["interval"]], rel=1e-6)


def test_sparse_product_agrees_with_scipy():
    rng = np.random.default_rng(0)
    matrix, dense = scipy.sparse.random_array((7, 30), density=0.2, format="csc", rng=rng), rng.normal(size=(30, 4))
    substitute = csc_array((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
    np.testing.assert_allclose(substitute @ dense, matrix @ dense)
    np.testing.assert_allclose(substitute @ dense[:, 0], matrix @ dense[:, 0])


def test_nearest_neighbours_agree_with_scipy():
    points, queries = np.random.default_rng(0).normal(size=(2, 900, 3))
    actual, expected = (tree(points).query(queries, np.arange(1, 5)) for tree in (KDTree, scipy.spatial.KDTree))
    np.testing.assert_allclose(actual, expected)


def test_building_never_overwrites_another_page(tmp_path, capsys):
    (tmp_path / "index.html").write_text("My home page")
    assert main(["site", "-o", str(tmp_path)]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["My home page"]
