"""Small data files, and commands that run on them in the present folder."""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from svmopt.cli import main
from svmopt.readers import read

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

ESCAPE = "\x1b[2J"  # clears a terminal

WEEKS = pd.date_range("2021-01-01", periods=40, freq="7D")


def python(*arguments, timeout=240, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=timeout, check=False, **options
    )


def command(*arguments, or_refusal=None, **options):
    """Return a command's JSON, or None for a refusal that matches the pattern `or_refusal`.

    With `options` for ``subprocess.run``, the command runs in a process of its own.
    """
    line = [*map(str, arguments), "--json"]
    if options:
        done = python("-m", "svmopt", *line, **options)
        code, printed = done.returncode, done.stdout
    else:
        with redirect_stdout(io.StringIO()) as stream:
            code = main(line)
        printed = stream.getvalue()
    result = json.loads(printed)
    if code == 2 and or_refusal and re.search(or_refusal, result["error"], re.IGNORECASE):
        return None
    assert code == 0, f"exit code {code}: {result.get('error')}"
    return result


def fit(data, *arguments, **options):
    return command("fit", data, "-o", "model.json", *arguments, **options)


def predict(data, **options):
    return command("predict", "model.json", data, **options)


@contextmanager
def or_refusal(cause):
    """Let a ValueError end the block, if it names the cause."""
    try:
        yield
    except ValueError as error:
        if not re.search(cause, str(error), re.IGNORECASE):
            raise


def text(name, *lines, encoding="utf-8"):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding=encoding)
    return name


def csv(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def content(path, **options):
    """Return the features and the labels that a file gives, as lists with None for a gap."""
    data = read(path, **options)
    X = pd.DataFrame(data.X).astype(object)
    return X.where(X.notna(), None).to_numpy().tolist(), data.labels.tolist()


def plane(n=600):
    """Return a frame whose label is 1 where a > b."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    return frame.assign(label=(frame.a > frame.b).astype(int))


def subjects():
    """Return 5 near copies of each of 40 subjects, whose labels are noise."""
    random, groups = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    X = random.normal(size=(40, 5))[groups] + random.normal(size=(200, 5)) / 100
    return X, groups % 2, groups


ROWS = [["x", "z", "label"], *([k + 0.5, 2 * k + 1, "ab"[k // 5]] for k in range(10))]


def workbook(rows):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(book, name="book.xlsx"):
    book.save(name)
    return name
