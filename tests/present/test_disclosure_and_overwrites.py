"""No output names an individual, replaces a user's file or leaves a temporary one."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dagwright as dw

DIAGRAM = dw.parse_diagram('x [exposure]; y [outcome]; c [columns="c, who"]; c -> {x -> y}')


def simulate_patients(patient_count):
    """One patient always has the outcome, one is never exposed, and one is spelled in two ways."""
    rng = np.random.default_rng(0)
    patient, c = rng.integers(patient_count, size=900), rng.normal(size=900)
    x = (rng.random(900) < 0.5) & (patient != 3)
    y = (rng.logistic(size=900) < c + x) | (patient == 4)
    who = [f"Smith_{index}" for index in patient]
    return pd.DataFrame({"who": [who[0].upper(), *who[1:]], "c": c, "x": x, "y": y})


def render_outputs(result):
    return (str(result) + json.dumps(result.to_dict())).lower()


@pytest.mark.parametrize("patient_count", [5, 12, 60])
def test_no_output_names_a_patient(patient_count):
    table = simulate_patients(patient_count)
    report = dw.report(DIAGRAM, table, formula="y ~ x + c + C(who) + c:C(who)", method="regression", family="logit")
    assert {"effect", "reanalysis"} <= report.results.keys()
    fixed_effects = dw.regress(table, "y ~ x + c | who", "logit")
    for result in (report, fixed_effects, dw.regress(table, "y ~ x", cluster="who")):
        assert "smith" not in render_outputs(result)


def test_levels_of_the_exposure_and_of_small_categories_are_shown():
    table = simulate_patients(25).rename(columns={"who": "arm_id"}).assign(site=list("PQR") * 300)
    effect = dw.estimate(dw.parse_diagram("site -> {arm_id -> c}"), table, "arm_id", "c", method="regression")
    levels = {column["name"]: column["levels"] for column in effect.to_dict()["columns"]}
    assert (len(levels["arm_id"]), levels["site"]) == (25, ["P", "Q", "R"])


@pytest.mark.parametrize(("name", "suffix"), [("paper.tex", ".pdf"), ("paper.md", ".svg")])
def test_figures_replace_only_unedited_generated_files(tmp_path, name, suffix):
    report = dw.report(dw.parse_diagram("c -> {x -> y}"), simulate_patients(5), "x", "y", cluster=False)
    (own_figure := tmp_path / f"paper-figure-1{suffix}").write_text("own")
    paths = report.save(tmp_path / name)
    assert own_figure.read_text() == "own"
    assert own_figure.name not in (tmp_path / name).read_text(encoding="utf-8")
    old_figure = paths[0].read_bytes()
    report = dw.report(dw.parse_diagram("c -> {y -> x}"), simulate_patients(5), "y", "x", cluster=False)
    assert report.save(tmp_path / name)[0] == paths[0]
    assert paths[0].read_bytes() != old_figure
    paths[0].write_bytes(b" " + paths[0].read_bytes())
    assert paths[0] not in report.save(tmp_path / name)


@pytest.mark.skipif(os.name != "posix", reason="Windows does not deliver SIGTERM.")
def test_sigterm_removes_the_temporary_file(tmp_path):
    script = (
        "import signal; from dagwright.files import replace_atomically\n"
        "with replace_atomically('a.csv') as path: path.write_text('a'); signal.raise_signal(signal.SIGTERM)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 143
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="The memory limit is unknown on Windows.")
def test_sample_larger_than_memory_is_rejected():
    model = dw.StructuralModel(dw.parse_diagram("x -> y [beta=1]"))
    with pytest.raises(dw.DagwrightError, match=r"GB of memory.*write_sample"):
        model.sample(10**13)
    with pytest.raises(dw.DagwrightError, match="GB of memory"):
        model.potential_outcomes(10**13, "x", "y", levels=[0, 1])
