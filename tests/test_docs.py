"""The examples on every page run and print what the page shows, and no link is broken.

A text block that directly follows a Python block is that block's output. In it, ``...`` stands for
any text, such as a timing, last digits or further lines. Runs of spaces count as one. Residuals
such as ``3.4e-16`` match any residual, since they differ between machines.
"""

import doctest
import importlib.util
import os
import re
import shlex
import subprocess
import sys
from functools import partialmethod
from itertools import pairwise
from pathlib import Path

import distributed
import pytest

import svmopt
from svmopt.cli import main

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
PRELUDE = """\
import sys, warnings
warnings.simplefilter("error", __import__("svmopt").AccuracyWarning)
"""
# ECOS is not installed on every platform, so only the README, which says so, may need it.
BLOCK_ECOS = 'sys.modules["ecos"] = None\n'
RESIDUAL = re.compile(r"\b\d\.\de[-+]\d\d\b")
SEPARATOR = "\0"  # printed between the examples of a page


def blocks(page, language):
    """Return the text of the page's code blocks in one language."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    """Return the arguments of each ``svmopt`` command on the page, without any redirection."""
    return re.findall(r"^svmopt ([^>#\n]*)", "".join(blocks(page, "sh")), re.MULTILINE)


def file_name(page):
    return page.name


def test_every_code_block_is_python_shell_or_output():
    fences = [re.findall(r"^ *```(.*)", page.read_text("utf-8"), re.MULTILINE) for page in PAGES]
    assert {language for page in fences for language in page[::2]} <= {"python", "sh", "text"}


def examples(page):
    """Return each Python block, and the output that the page shows for it or else ``""``."""
    pattern = r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


def is_same_output(shown, printed):
    """Return whether the printed text matches the text that a page shows."""
    shown = RESIDUAL.sub("RESIDUAL", shown)
    printed = RESIDUAL.sub("RESIDUAL", printed)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


def wrong_outputs(page, folder):
    """Run a page's examples as one script, and return the (shown, printed) pairs that differ."""
    codes, shown = zip(*examples(page), strict=True)
    prelude = PRELUDE if page == README else PRELUDE + BLOCK_ECOS
    # Worker processes import the script, and must not print the separators again.
    script = prelude + f'if __name__ == "__main__": print(end={SEPARATOR!r})\n'.join(codes)
    (folder / "page.py").write_text(script, "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    command = [sys.executable, "page.py"]
    printed = subprocess.check_output(command, cwd=folder, env=environment, encoding="utf-8")
    pairs = zip(shown, printed.split(SEPARATOR), strict=True)
    return [(want, got) for want, got in pairs if want and not is_same_output(want, got)]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=file_name)
def test_the_examples_run_as_written_and_print_what_is_shown(page, tmp_path, monkeypatch):
    if page == README and importlib.util.find_spec("ecos") is None:
        pytest.skip("The README compares OSQP with ECOS, which is not installed.")
    assert wrong_outputs(page, tmp_path) == []

    # The shell commands read the files that the Python examples wrote.
    monkeypatch.chdir(tmp_path)
    # Starting worker processes for each command would take longer than all the rest.
    in_threads = partialmethod(distributed.Client.__init__, processes=False)
    monkeypatch.setattr(distributed.Client, "__init__", in_threads)
    for command in commands(page):
        assert main(shlex.split(command)) == 0, command


@pytest.mark.parametrize("page", [README, *sorted(ROOT.glob("docs/*.md"))], ids=file_name)
def test_every_user_page_has_an_example_before_its_first_section(page):
    opening = page.read_text("utf-8").split("\n## ")[0]
    assert "```python" in opening


def test_a_wrong_output_is_noticed(tmp_path):
    shown = ["third 0.33...\n", "third 0.34...\n", "third\n", "... 0.33...\nmore\n"]
    example = '```python\nprint("third", 1 / 3)\n```\n\n```text\n{}```\n'
    page = tmp_path / "page.md"
    page.write_text("".join(map(example.format, shown)), "utf-8")
    assert [want for want, _ in wrong_outputs(page, tmp_path)] == shown[1:]


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_no_prose_keeps_an_output_from_being_compared(page):
    fences = re.findall(r"```(\w+)\n(.*?)```([^`]*)", page.read_text("utf-8"), re.DOTALL)
    for (language, code, prose), (following, _, _) in pairwise(fences):
        if (language, following) == ("python", "text") and "print(" in code:
            assert not prose.strip(), code


def anchors(page):
    """Return the link anchors of the page's headings."""
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_every_page_and_public_name_is_listed():
    readme = README.read_text("utf-8")
    api = (ROOT / "docs/api.md").read_text("utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if path not in readme] == []
    assert [word for word in svmopt.__all__ if not re.search(rf"`{word}\b", api)] == []


def test_every_image_is_used():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    images = [image.name for image in ROOT.glob("docs/images/*.png")]
    assert [image for image in images if f"images/{image})" not in text] == []
