"""From arguments to an exit code, with no traceback for a user's mistake."""

import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module

from svmopt.cli import terminal
from svmopt.cli.advice import advice
from svmopt.cli.arguments import parser
from svmopt.cli.cluster import cluster_for
from svmopt.cli.outcome import Exit, Outcome
from svmopt.display.words import printable
from svmopt.errors import NotSeparableError, SolverError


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


def _run(argv: Sequence[str] | None) -> Exit:
    try:
        args = parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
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
    # Each command pays for its own imports only: cvxpy alone takes longer than a prediction.
    command = import_module(f"svmopt.cli.{args.command}")
    warn_once = cache(partial(terminal.tell, "warning"))  # a scorer warns for each fold and C
    with terminal.stdout_reserved(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn_once(advice(message, args.command))
        with cluster_for(args):
            return command.run(args)


def _diagnose(error: Exception, command: str) -> tuple[Exit, str]:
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
