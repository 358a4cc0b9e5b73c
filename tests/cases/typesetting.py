"""Compiling LaTeX with pdflatex, to read back what a reader would see."""

import shutil
import subprocess

import pytest


def typeset(latex, folder):
    """Return the text of the page that pdflatex makes of `latex`, with no package loaded."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    page = rf"\documentclass{{article}}\begin{{document}}\noindent {latex}\end{{document}}"
    (folder / "page.tex").write_text(page, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "page.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    assert run.returncode == 0, (folder / "page.log").read_text("latin-1")[-1000:]
    return subprocess.check_output(["pdftotext", "-layout", "page.pdf", "-"], cwd=folder).decode()
