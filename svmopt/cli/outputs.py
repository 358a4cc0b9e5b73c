"""The checks on a file that a command is about to write."""

import os
from collections.abc import Callable

from svmopt.storage import files


def require_output(
    flag: str, output: str, kind: str, is_of_kind: Callable[[str], bool], data: list[str]
) -> None:
    """Raise an error unless `output` is writable and would replace no file but one of its kind.

    `flag` is the option that named it, and `kind` is a word such as "model". `data` lists the data
    files. Call this before the command's work, so that a long run is not lost.
    """
    if not output:
        raise ValueError(f"{flag} is empty. Name the {kind} file, as in {flag} {kind}.json.")
    given = f"{flag} {output}"
    present = filter(os.path.exists, data)
    if os.path.isfile(output) and any(os.path.samefile(output, file) for file in present):
        raise ValueError(f"{given} would overwrite the data. Give the {kind} another name.")
    if output in ("-", "/dev/stdout", "/dev/stderr"):
        raise ValueError(f"{given} would mix the {kind} with the report. Name a file.")
    files.require_writable(output)
    if os.path.isfile(output) and os.path.getsize(output) and not is_of_kind(output):
        raise ValueError(
            f"{given} would overwrite a file that is no svmopt {kind}. Give the {kind} another "
            "name, or delete that file first."
        )
