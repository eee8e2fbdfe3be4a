"""Every example in the docs runs, and every link between them resolves."""

import re
import shlex
from pathlib import Path

import pytest

import dagwright as dw
from dagwright.cli.app import COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
parametrize_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def run_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("dagwright "):
            arguments = shlex.split(line, comments=True)[1:]
            if arguments[0] != "example":  # the directory contains every example already
                assert main(arguments) == int(line.endswith("# exits 1")), line


@parametrize_page
@pytest.mark.usefixtures("examples")
def test_examples_run(page):
    namespace = {}
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for language, block in blocks:
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif language == "sh":
            run_commands(block)


@parametrize_page
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_reference_lists_every_public_name():
    documented = re.findall(r"`(\w+)`", (ROOT / "docs" / "reference.md").read_text("utf-8"))
    assert {*dw.__all__, *COMMANDS} <= set(documented)
    assert all(getattr(dw, name) for name in dw.__all__)
