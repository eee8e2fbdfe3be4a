"""Read output files with external programs, skipping the test if one is not installed."""

import shutil
import subprocess

import pytest


def run_program(program, *arguments, directory):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    process = subprocess.run([program, *arguments], cwd=directory, capture_output=True, check=False)
    output = process.stdout.decode(errors="replace")
    assert process.returncode == 0, output[-1500:]
    return output


def extract_pdf_text(path):
    return run_program("pdftotext", "-layout", path.name, "-", directory=path.parent)


def compile_latex(path, engine="pdflatex"):
    """Return the text of a compiled LaTeX file, which must not overflow its page."""
    log = run_program(engine, "-interaction=nonstopmode", "-halt-on-error", path.name, directory=path.parent)
    assert "Overfull" not in log
    return extract_pdf_text(path.with_suffix(".pdf"))


def require_chinese_font():
    if "Noto S" not in run_program("fc-list", ":lang=zh", directory="."):
        pytest.skip("no Noto CJK font is installed")
