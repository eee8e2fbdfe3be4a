"""A diagram saved by the editor means the same to R's dagitty. RSCRIPT selects the executable."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import dagwright as dw

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")
ROUND_TRIP = 'cat(dagitty::dagitty(paste(readLines("study.dag"), collapse = "\\n")))'


@pytest.fixture(scope="module", autouse=True)
def require_dagitty():
    if not RSCRIPT or subprocess.run([RSCRIPT, "-e", "library(dagitty)"], capture_output=True).returncode:
        pytest.skip("R's dagitty is not installed")


@pytest.mark.server_only
def test_saved_diagram_survives_a_round_trip(open_editor):
    editor = open_editor("study.dag")
    editor.page.keyboard.type("nprior record\ncabail\nn")
    editor.page.keyboard.type("judge\nuabail\nnre-arrest\nohprior record\n/bail\neare-arrest\nl")
    editor.wait_until_idle()
    editor.save_file()
    saved = dw.read_diagram("study.dag")
    assert (len(saved.edges), len(saved.bidirected), saved.exposures, saved.latent) == (3, 1, ("bail",), ("judge",))
    output = subprocess.run([RSCRIPT, "-e", ROUND_TRIP], capture_output=True, check=True).stdout
    Path("returned.dag").write_bytes(output)
    returned = dw.read_diagram("returned.dag")
    for name in ("nodes", "edges", "bidirected", "exposures", "outcomes", "adjusted", "latent"):
        assert getattr(returned, name) == getattr(saved, name)
    for name in saved.nodes:
        positions = [list(map(float, each.attributes[name]["pos"].split(","))) for each in (saved, returned)]
        assert positions[0] == pytest.approx(positions[1])
