"""The options that several commands share, and the conversion of their values.

An option that may not apply defaults to None, so that a command can tell that it was given.
"""

import math
from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    _ArgumentGroup,
)
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from svmopt.display.words import shown

DATA_HELP = "a table (CSV, Excel, Parquet) or LIBSVM text, plain or compressed"
DATA_OR_FOLDER_HELP = (
    f"{DATA_HELP}; or a folder or quoted pattern of Parquet files, which Dask reads in chunks"
)

_Value = TypeVar("_Value")
_Number = TypeVar("_Number", int, float)


def refuse(args: Namespace, flags: str, reason: str) -> None:
    """Raise ValueError if the user gave any of `flags`, which are separated by spaces.

    The message is "FLAG does not apply", followed by `reason`.
    """
    for flag in flags.split():
        value = getattr(args, flag.lstrip("-").replace("-", "_"))
        # False is the default of a plain switch, but it is given for --no-zero-based.
        is_default = value is None or (value is False and flag != "--zero-based")
        if not is_default:
            raise ValueError(f"{flag} does not apply {reason}")


def given(**options: Any) -> dict[str, Any]:
    """Return the keyword arguments that are not None, so that the rest keep their defaults."""
    return {name: value for name, value in options.items() if value is not None}


def add_problem_options(command: ArgumentParser) -> _ArgumentGroup:
    """Add the options for the task, the loss, the kernel and the scaling. Return their group."""
    group = command.add_argument_group("the problem")
    add = group.add_argument
    add(
        "--task",
        choices=["classification", "regression", "one-class"],
        default="classification",
        help="(default classification)",
    )
    add("-C", type=_parse_C, help="the penalty on slack; inf is the hard margin (default 1)")
    add("-p", type=_parse_p, help="the exponent of slack, at least 1 (default 1: the hinge loss)")
    add(
        "--nu",
        type=_parse_nu,
        help="the largest fraction of margin errors; replaces -C or --epsilon",
    )
    add(
        "--epsilon",
        type=non_negative,
        help="regression: the half-width of the tube (default 0.1; with --cv, a tenth of the "
        "target's standard deviation)",
    )
    add(
        "--penalty",
        type=_parse_penalty,
        help="l2 (default), l1, or L1,L2 for L1 |w|_1 + L2 |w|^2/2",
    )
    add(
        "--class-weight",
        type=_parse_class_weight,
        action="append",
        metavar="LABEL=W",
        help="a factor on the weights of a class; repeatable. Or balanced, or none",
    )
    add(
        "--kernel",
        type=_parse_kernel,
        choices=["linear", "rbf", "poly", "precomputed"],
        default="linear",
        help="(default linear)",
    )
    add(
        "--gamma",
        type=_parse_gamma,
        help="rbf, poly: a number, or scale for 1/(d var X) (the default). With --cv also the "
        "numbers to try, as G,G, or search for six values around scale",
    )
    add(
        "--degree",
        type=integer_at_least(1),
        help="poly: as in (gamma x.z + coef0)^degree (default 3)",
    )
    add("--coef0", type=non_negative, help="poly: the constant (default 1)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--standardise", "--standardize", action="store_true", help="to mean 0 and variance 1")
    add("--scale", action="store_true", help="each feature to [-1, 1], as svm-scale does")
    return group


def add_scheduler_option(command: ArgumentParser) -> None:
    """Add ``--scheduler``, the Dask cluster that reads a folder of Parquet files."""
    command.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask cluster for Parquet files (default local)"
    )


def add_reading_options(command: ArgumentParser, *, for_model: bool = False) -> None:
    """Add the options that say how to read DATA.

    With `for_model`, DATA is read for a saved model, which already knows the type of each column.
    """
    default = "as in training, or else found" if for_model else "found"
    add = command.add_argument_group(
        "reading DATA",
        f"A COLUMN is a name, or a number from 1. What is not given is {default} from the content.",
    ).add_argument
    add("--label", metavar="COLUMN", help="the column of labels")
    add("--weight", metavar="COLUMN", help="a column of row weights")
    add("--ignore", metavar="COLUMN", action="append", help="a column to leave out; repeatable")
    if not for_model:
        add("--categorical", metavar="COLUMN", action="append", help="one-hot encode; repeatable")
        add(
            "--numeric",
            metavar="COLUMN",
            action="append",
            help="a measurement, though it looks like an identifier or a date; repeatable",
        )
        add(
            "--letter-case",
            choices=["merge", "keep"],
            help="whether AA and aa are one level or two",
        )
    add("--format", choices=["csv", "libsvm"], help="csv is any table")
    add("--delimiter", help="one character, or tab, space, comma or semicolon")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action=BooleanOptionalAction, help="whether a line names the columns")
    add("--encoding", help="such as utf-8 or cp1251")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 01/02/2024")
    if for_model:
        add(
            "--zero-based",
            action=BooleanOptionalAction,
            help="whether LIBSVM indices start at 0 (for a model from Python)",
        )


def add_solving_options(command: ArgumentParser, time_limit_help: str) -> _ArgumentGroup:
    """Add ``--tol`` and ``--time-limit``, and return their group."""
    group = command.add_argument_group("solving")
    add = group.add_argument
    add("--tol", type=positive, default=1e-6, help="the tolerance of the KKT check (default 1e-6)")
    add("--time-limit", type=positive, metavar="SECONDS", help=time_limit_help)
    return group


def _number_parser(
    needed: str, is_valid: Callable[[_Number], bool], kind: Callable[[str], _Number]
) -> Callable[[str], _Number]:
    """Return an argparse type that converts text with `kind` and requires `is_valid` of it.

    `needed` describes the valid numbers, for the error message.
    """

    def parse_number(text: str) -> _Number:
        """Return the number in `text`, or raise ArgumentTypeError if it is not valid."""
        with suppress(ValueError):
            value = kind(text)
            if is_valid(value):
                return value
        raise ArgumentTypeError(f"needs {needed}, not {shown(text)}")

    return parse_number


def integer_at_least(least: int) -> Callable[[str], int]:
    """Return an argparse type for a 32-bit integer that is at least `least`."""
    return _number_parser(f"a whole number of at least {least}", lambda k: least <= k < 2**31, int)


def list_of(parse_item: Callable[[str], _Value]) -> Callable[[str], list[_Value]]:
    """Return an argparse type for a comma-separated list whose items `parse_item` converts."""
    return lambda text: [parse_item(item.strip()) for item in text.split(",")]


def _parse_kernel(text: str) -> str:
    """Return the value of ``--kernel`` in lower case, with "polynomial" shortened to "poly"."""
    name = text.lower()
    return "poly" if name == "polynomial" else name


def _parse_gamma(text: str) -> float | str | list[float]:
    """Return the value of ``--gamma``: a number, a list of numbers, "scale" or "search"."""
    if text in ("scale", "search"):
        return text
    parse = _number_parser("a number above 0, scale or search", lambda x: 0 < x < math.inf, float)
    return list_of(parse)(text) if "," in text else parse(text)


def _parse_penalty(text: str) -> tuple[float, float]:
    """Return the value of ``--penalty`` as the factors of ``|w|_1`` and of ``|w|²/2``."""
    factors = {"l1": "1,0", "l2": "0,1"}.get(text.lower(), text)
    with suppress(ValueError):
        l1, l2 = map(float, factors.split(","))
        if min(l1, l2) >= 0 and 0 < l1 + l2 < math.inf:
            return l1, l2
    raise ArgumentTypeError(f"needs l1, l2, or the two factors as in 0.5,1, not {shown(text)}")


def _parse_class_weight(text: str) -> str | tuple[str, float]:
    """Return one value of ``--class-weight``: (label, factor), "balanced" or "none"."""
    label, _, factor = text.rpartition("=")
    if not label and text not in ("balanced", "none"):
        raise ArgumentTypeError(f"needs LABEL=WEIGHT, balanced or none, not {shown(text)}")
    return (label, positive(factor)) if label else text


_parse_nu = _number_parser("a number above 0 and at most 1", lambda x: 0 < x <= 1, float)
positive = _number_parser("a finite number above 0", lambda x: 0 < x < math.inf, float)
non_negative = _number_parser("a finite number of at least 0", lambda x: 0 <= x < math.inf, float)
_parse_p = _number_parser("a finite number of at least 1", lambda x: 1 <= x < math.inf, float)
_parse_C = _number_parser(
    "a number of at least 0, or inf for a hard margin", lambda x: x >= 0, float
)
