"""The library advises in Python's terms, and the command line in its options."""

from __future__ import annotations

import re

_AS_OPTIONS = {
    r"as in classes=\((\S+), (\S+)\)": r"as in --classes \1 \2",
    r"Use folds=": "Use --cv ",
    r"Use solver=": "Use --solver ",
    r"Raise time_limit": "Raise --time-limit",
    r"as C, and its -w as each row's sample_weight": (
        "as -C. If it had -w, give DATA as a table with a --weight column"
    ),
    r"the X, y and sample_weight that it was fitted with": "the data that svm-train read",
    r"Use solve\(svm\)": "Use the native solver",
    r"or math\.inf for": "or inf for",
}


def advice(message: object) -> str:
    """Return the text of an error or a warning, with options in the place of keywords."""
    text = str(message)
    for keyword, option in _AS_OPTIONS.items():
        text = re.sub(keyword, option, text)
    return text
