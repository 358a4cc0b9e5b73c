"""The examples on every page run and print what the page shows, and no link is broken.

A text block that directly follows a Python block is that block's output. In it, ``...`` stands for
any text, such as a timing, last digits or further lines. Runs of spaces count as one.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from functools import partialmethod
from itertools import pairwise
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from libsvm import svmutil
from sklearn.datasets import dump_svmlight_file

import svmopt
from svmopt.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Python 3.13 gets no ECOS, so no example may need it.
PRELUDE = """\
import sys, warnings
sys.modules["ecos"] = None
warnings.simplefilter("error", __import__("svmopt").AccuracyWarning)
"""
SEPARATOR = "\0"  # printed between the examples of a page


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    return re.findall(r"^svmopt ([^>#\n]*)", "".join(blocks(page, "sh")), re.MULTILINE)


def name(page):
    return page.name


def test_every_block_is_of_a_kind_that_is_run_or_plainly_is_no_example():
    fences = [re.findall(r"^ *```(.*)", page.read_text("utf-8"), re.MULTILINE) for page in PAGES]
    assert {language for page in fences for language in page[::2]} <= {"python", "sh", "text"}
    assert blocks(PAGES[0], "python")
    assert commands(PAGES[0])


def examples(page):
    """Return each Python block, and the output that the page shows for it or else ``""``."""
    pattern = r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


def wrong_outputs(page, folder):
    """Run a page's examples as one script, and return the (shown, printed) pairs that differ."""
    codes, shown = zip(*examples(page), strict=True)
    # Worker processes import the script, and must not print the separators again.
    script = PRELUDE + f'if __name__ == "__main__": print(end={SEPARATOR!r})\n'.join(codes)
    (folder / "page.py").write_text(script, "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    command = [sys.executable, "page.py"]
    printed = subprocess.check_output(command, cwd=folder, env=environment, encoding="utf-8")
    matches = doctest.OutputChecker().check_output
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    pairs = zip(shown, printed.split(SEPARATOR), strict=True)
    return [(want, got) for want, got in pairs if want and not matches(want, got, flags)]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_the_python_examples_run_as_one_script_and_print_what_is_shown(page, tmp_path):
    assert wrong_outputs(page, tmp_path) == []


def test_a_wrong_output_is_noticed(tmp_path):
    shown = ["third 0.33...\n", "third 0.34...\n", "third\n", "... 0.33...\nmore\n"]
    example = '```python\nprint("third", 1 / 3)\n```\n\n```text\n{}```\n'
    page = tmp_path / "page.md"
    page.write_text("".join(map(example.format, shown)), "utf-8")
    assert [want for want, _ in wrong_outputs(page, tmp_path)] == shown[1:]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_prose_keeps_an_output_from_being_compared(page):
    fences = re.findall(r"```(\w+)\n(.*?)```([^`]*)", page.read_text("utf-8"), re.DOTALL)
    for (language, code, prose), (following, _, _) in pairwise(fences):
        if (language, following) == ("python", "text") and "print(" in code:
            assert not prose.strip(), code


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name)
def test_the_commands_run_on_small_files_of_the_names_that_they_use(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Starting worker processes for each command would take longer than all the rest.
    in_threads = partialmethod(distributed.Client.__init__, processes=False)
    monkeypatch.setattr(distributed.Client, "__init__", in_threads)
    X, y = blobs(40)
    for table in ("train.csv", "test.csv"):
        np.savetxt(table, np.c_[X, y], delimiter=",")
    os.mkdir("parts")
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet("parts/0.parquet")
    for text in ("svmguide1", "svmguide1.t", "heart_scale"):
        dump_svmlight_file(X, y, text, zero_based=False)
    model = svmutil.svm_train(*svmutil.svm_read_problem("heart_scale"), "-q")
    svmutil.svm_save_model("heart_scale.model", model)
    for command in commands(page):
        assert main(shlex.split(command)) == 0, command


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_every_page_and_public_name_is_listed():
    readme, api = (ROOT / "README.md").read_text("utf-8"), (ROOT / "docs/api.md").read_text("utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if path not in readme] == []
    assert [word for word in svmopt.__all__ if not re.search(rf"`{word}\b", api)] == []
