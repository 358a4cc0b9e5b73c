"""The commands and their options.

An option that may not apply defaults to None, so that a command can tell that it was given.
"""

import math
import re
from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from svmopt import __version__
from svmopt.display.words import clipped, shown

_OVERVIEW = """\
examples:
  svmopt demo
  svmopt fit train.csv -o model.json --standardise --kernel rbf --cv
  svmopt fit prices.xlsx -o model.json --task regression --label price
  svmopt predict model.json test.csv
  svmopt check model.json train.csv

exit codes:
  0 done    1 a check failed    2 bad input    3 no answer    4 a fault in svmopt

svmopt COMMAND --help lists the options of a command."""
_DATA = "a table (CSV, Excel, Parquet) or LIBSVM text, plain or compressed"
_MANY = "; or a folder or quoted pattern of Parquet files, which Dask reads in chunks"


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1=3 is a value

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {clipped(message, 300)}\nSee {self.prog} --help.\n")


def parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    root = _Parser(
        prog="svmopt",
        description="Support-vector machines as convex programs: built, solved and checked.",
        epilog=_OVERVIEW,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    root.add_argument("--version", action="version", version=f"svmopt {__version__}")
    commands = root.add_subparsers(title="commands", dest="command", required=True)

    def command(name: str, usage: str, summary: str, details: str) -> ArgumentParser:
        child = commands.add_parser(
            name,
            help=summary,
            usage=f"%(prog)s {usage}[options]",
            description=f"{summary[0].upper()}{summary[1:]}. {details}",
            allow_abbrev=False,
        )
        child.add_argument("--json", action="store_true", help="print the result as JSON")
        return child

    fit = command(
        "fit",
        "DATA -o MODEL ",
        "train an SVM, save it and print its KKT report",
        "If the check fails, the exit code is 1, and the model is saved without replacing another.",
    )
    fit.add_argument("data", metavar="DATA", help=_DATA + _MANY)
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    add = _add_problem(fit)
    add(
        "--multi-class",
        choices=["ovo", "ovr"],
        help="each pair (default), or each against the rest",
    )
    _add_selection(fit)
    add = _add_solving(fit, at_limit="stop with the best answer so far")
    add("--solver", metavar="NAME", help="use this solver only, such as clarabel")
    _add_reading(fit)

    predict = command(
        "predict",
        "MODEL DATA ",
        "print the predicted label or number of each row",
        "If DATA has labels, a confusion table or the error goes to standard error.",
    )
    predict.add_argument(
        "model", metavar="MODEL", help="a file from svmopt fit, or saved in Python"
    )
    predict.add_argument("data", metavar="DATA", help=_DATA + _MANY)
    predict.add_argument(
        "--scores", action="store_true", help="add f(x), or a value for each class"
    )
    _add_reading(predict, for_model=True)

    check = command(
        "check",
        "MODEL DATA ",
        "certify a model file, or audit another library's",
        "The exit code is 1 if the model is not optimal, and 2 if DATA is not its training data.",
    )
    check.add_argument("model", metavar="MODEL", help="of svmopt, LIBSVM, ThunderSVM or LIBLINEAR")
    check.add_argument("data", metavar="DATA", help="the data that it was trained on")
    check.add_argument("--tol", type=_positive, help="(default 1e-6, or 1e-3 for an audit)")
    check.add_argument("--classes", nargs=2, metavar=("A", "B"), help="one pair (default: all)")
    add = check.add_argument_group("for another library's model").add_argument
    add("-C", type=_positive, help="the C of its training, which the file lacks")
    add("--epsilon", type=_offset, help="likewise the -p of an epsilon-SVR")
    add("--nu", type=_positive, help="likewise -n, if the alphas do not show it")
    add(
        "--numeric",
        metavar="COLUMN",
        action="append",
        help="a feature that looks like an identifier",
    )
    _add_reading(check, for_model=True)

    for child in (fit, predict, check):
        child.add_argument(
            "--scheduler",
            metavar="ADDRESS",
            help="a Dask cluster for Parquet files (default local)",
        )

    compare = command(
        "compare",
        "DATA ",
        "run every backend, and verify what each claims",
        "The exit code is 1 if no answer passes.",
    )
    compare.add_argument("data", metavar="DATA", help=_DATA)
    _add_problem(compare)
    compare.set_defaults(multi_class=None, cv=None)
    add = _add_solving(compare, at_limit="the time for each row of the table")
    add("--solvers", type=_list_of(str), metavar="A,B", help="(default: native and all installed)")
    add("--form", choices=["primal", "dual"], help="(default: both)")
    _add_reading(compare)

    command(
        "demo",
        "",
        "build, solve and check an SVM on bundled data",
        "It takes a few seconds, and writes no file.",
    )
    return root


def refuse(args: Namespace, flags: str, reason: str) -> None:
    """Raise ValueError if any of `flags`, listed with spaces between them, was given."""
    for flag in flags.split():
        value = getattr(args, flag.lstrip("-").replace("-", "_"))
        if value is not None and (value is not False or flag == "--zero-based"):
            raise ValueError(f"{flag} does not apply {reason}")


def given(**options: Any) -> dict[str, Any]:
    """Return the options that were given, so that the others keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def _add_problem(command: ArgumentParser) -> Callable[..., Any]:
    group = command.add_argument_group("the problem")
    add = group.add_argument
    add(
        "--task",
        choices=["classification", "regression", "one-class"],
        default="classification",
        help="(default classification)",
    )
    add("-C", type=_price, help="the price of slack; inf is the hard margin (default 1)")
    add("-p", type=_exponent, help="the exponent of slack, at least 1 (default 1: the hinge loss)")
    add("--nu", type=_share, help="the most outliers as a share, in the place of -C or --epsilon")
    add(
        "--epsilon",
        type=_offset,
        help="regression: the error that costs nothing (default 0.1; with --cv, a tenth of the "
        "target's standard deviation)",
    )
    add("--penalty", type=_penalty, help="l2 (default), l1, or L1,L2 for L1 |w|_1 + L2 |w|^2/2")
    add(
        "--class-weight",
        type=_class_weight,
        action="append",
        metavar="LABEL=W",
        help="a factor on the weights of a class; repeatable. Or balanced, or none",
    )
    add(
        "--kernel",
        type=lambda text: "poly" if text.lower() == "polynomial" else text.lower(),
        choices=["linear", "rbf", "poly", "precomputed"],
        default="linear",
        help="(default linear)",
    )
    add(
        "--gamma",
        type=_gamma,
        help="rbf, poly: a number, or scale for 1/(d var X) (the default). With --cv also the "
        "numbers to try, as G,G, or search for six about scale",
    )
    add("--degree", type=_whole(1), help="poly: as in (gamma x.z + coef0)^degree (default 3)")
    add("--coef0", type=_offset, help="poly: the constant (default 1)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--standardise", "--standardize", action="store_true", help="to mean 0 and variance 1")
    add("--scale", action="store_true", help="each feature to [-1, 1], as svm-scale does")
    return group.add_argument


def _add_selection(command: ArgumentParser) -> None:
    add = command.add_argument_group("choosing C and gamma").add_argument
    add(
        "--cv",
        nargs="?",
        const=5,
        type=_whole(2),
        metavar="FOLDS",
        help="choose C by cross-validation (5 folds unless given)",
    )
    add(
        "--grid",
        type=_list_of(_positive),
        metavar="C,C",
        help="(default 2^-5, 2^-3, ..., 2^11; for a regression, in units of the target's spread)",
    )
    add(
        "--scoring",
        metavar="NAME",
        help="a scikit-learn scorer (default accuracy, or squared error)",
    )
    add(
        "--positive", metavar="LABEL", help="the class that a scoring such as f1 or recall is about"
    )
    add("--group", metavar="COLUMN", help="keep rows with one entry, such as a patient's, together")
    add("--seed", type=_whole(0), help="the seed that shuffles the folds (default 0)")
    add("--jobs", type=_whole(1), metavar="N", help="the number of folds to run at once")


def _add_reading(command: ArgumentParser, *, for_model: bool = False) -> None:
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


def _add_solving(command: ArgumentParser, at_limit: str) -> Callable[..., Any]:
    add = command.add_argument_group("solving").add_argument
    add("--tol", type=_positive, default=1e-6, help="the tolerance of the KKT check (default 1e-6)")
    add("--time-limit", type=_positive, metavar="SECONDS", help=at_limit)
    return add


def _number(
    needed: str, is_valid: Callable[[Any], bool], kind: type = float
) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        with suppress(ValueError):
            if is_valid(value := kind(text)):
                return value
        raise ArgumentTypeError(f"needs {needed}, not {shown(text)}")

    return convert


def _whole(least: int) -> Callable[[str], int]:
    return _number(f"a whole number of at least {least}", lambda k: least <= k < 2**31, int)


def _list_of(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [convert(item.strip()) for item in text.split(",")]


def _gamma(text: str) -> float | str | list[float]:
    number = _number("a number above 0, scale or search", lambda x: 0 < x < math.inf)
    if text in ("scale", "search"):
        return text
    return _list_of(number)(text) if "," in text else number(text)


def _penalty(text: str) -> tuple[float, float]:
    """Return the factors of ``|w|_1`` and of ``|w|²/2``."""
    with suppress(ValueError):
        l1, l2 = map(float, {"l1": "1,0", "l2": "0,1"}.get(text.lower(), text).split(","))
        if min(l1, l2) >= 0 and 0 < l1 + l2 < math.inf:
            return l1, l2
    raise ArgumentTypeError(f"needs l1, l2, or the two factors as in 0.5,1, not {shown(text)}")


def _class_weight(text: str) -> str | tuple[str, float]:
    label, _, factor = text.rpartition("=")
    if not label and text not in ("balanced", "none"):
        raise ArgumentTypeError(f"needs LABEL=WEIGHT, balanced or none, not {shown(text)}")
    return (label, _positive(factor)) if label else text


_share = _number("a number above 0 and at most 1", lambda x: 0 < x <= 1)
_positive = _number("a finite number above 0", lambda x: 0 < x < math.inf)
_offset = _number("a finite number of at least 0", lambda x: 0 <= x < math.inf)
_exponent = _number("a finite number of at least 1", lambda x: 1 <= x < math.inf)
_price = _number("a number of at least 0, or inf for a hard margin", lambda x: x >= 0)
