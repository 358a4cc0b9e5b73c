"""Choose the command, run it, and turn its result or its error into output and an exit code.

Each command is a module of this package with the functions ``add_arguments`` and ``run``.
"""

import re
import sys
import traceback
import warnings
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any, NoReturn

from svmopt import __version__
from svmopt.cli import terminal
from svmopt.cli.advice import advice
from svmopt.cli.cluster import cluster_for
from svmopt.cli.outcome import Exit, Outcome
from svmopt.display.words import clipped, printable
from svmopt.errors import NotSeparableError, SolverError

_SUMMARIES = {
    "fit": "train an SVM, save it and print its KKT report",
    "predict": "print the predicted label or number of each row",
    "check": "certify a model file, or audit another library's",
    "compare": "run every backend, and verify what each claims",
    "demo": "build, solve and check an SVM on bundled data",
}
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


class _Parser(ArgumentParser):
    """An argument parser that prints a short error in the place of the whole usage."""

    def __init__(self, **options: Any) -> None:
        """Create the parser, and make it take ``-1=3`` for a value and not for an option."""
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        """Print the message and where to find help, and exit with code 2."""
        self.exit(2, f"error: {clipped(message, 300)}\nSee {self.prog} --help.\n")


def run_command(argv: Sequence[str] | None) -> int:
    """Run the command in `argv`, by default the process's own, and return its exit code."""
    terminal.prepare()
    try:
        code = _run(argv)
        sys.stdout.flush()
    except OSError as error:
        terminal.abandon_stdout()
        if isinstance(error, BrokenPipeError):
            return int(Exit.BROKEN_PIPE)
        terminal.tell("error", f"The output cannot be written: {error.strerror}.")
        code = Exit.BAD_INPUT
    return int(code)


def make_parser(chosen: str | None) -> ArgumentParser:
    """Return the parser of the command line, with the arguments of the `chosen` command only."""
    root = _Parser(
        prog="svmopt",
        description="Support-vector machines as convex programs: built, solved and checked.",
        epilog=_OVERVIEW,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    root.add_argument("--version", action="version", version=f"svmopt {__version__}")
    commands = root.add_subparsers(title="commands", dest="command", required=True)
    for name, summary in _SUMMARIES.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        # Only the chosen command is imported: cvxpy alone takes longer than a prediction.
        if name == chosen:
            command.add_argument("--json", action="store_true", help="print the result as JSON")
            import_module(f"svmopt.cli.{name}").add_arguments(command)
    return root


def _parse(argv: Sequence[str]) -> Namespace:
    """Parse a command line. Raise SystemExit after printing the help or a usage error."""
    chosen = next((word for word in argv if word in _SUMMARIES), None)
    return make_parser(chosen).parse_args(argv or ["--help"])


def _run(argv: Sequence[str] | None) -> Exit:
    """Parse `argv`, run its command, print the result or the error, and return the exit code."""
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as stop:  # argparse has printed the help, or what is wrong
        return Exit.BAD_INPUT if stop.code else Exit.OK

    try:
        outcome = _perform(args)
    except BrokenPipeError:
        raise
    except Exception as error:
        code, message = _diagnose(error, args.command)
        if code is Exit.BUG:
            print(*map(printable, traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)
        terminal.tell("error", message)
        if args.json:
            terminal.show_json({"ok": False, "error": message})
        return code

    if args.json:
        terminal.show_json({"ok": outcome.ok} | outcome.data)
    else:
        terminal.show(outcome.parts)
    if outcome.summary:
        sys.stdout.flush()
        print(outcome.summary, file=sys.stderr)
    return Exit.OK if outcome.ok else Exit.CHECK_FAILED


def _perform(args: Namespace) -> Outcome:
    """Run the parsed command and return its outcome. Each distinct warning is printed once."""
    command = import_module(f"svmopt.cli.{args.command}")
    warn_once = cache(partial(terminal.tell, "warning"))  # a scorer warns for each fold and C
    with terminal.stdout_to_stderr(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn_once(advice(message, args.command))
        with cluster_for(args):
            return command.run(args)


def _diagnose(error: Exception, command: str) -> tuple[Exit, str]:
    """Return the exit code and the user's message for an exception that `command` raised."""
    match error:
        case NotSeparableError():
            return Exit.BAD_INPUT, (
                "The classes are not separable, so no hard margin exists. Give -C a finite value."
            )
        case OSError(filename=str(path)):
            return Exit.BAD_INPUT, f"{path}: {error.strerror}. Check the path and its permissions."
        case ValueError() | OSError():
            return Exit.BAD_INPUT, advice(error, command)
        case SolverError():
            return Exit.NO_ANSWER, advice(error, command)
        case MemoryError():
            return Exit.NO_ANSWER, "The memory ran out. Use fewer rows, or a larger machine."
    return Exit.BUG, "This is a fault in svmopt. Please report it with the lines above."
