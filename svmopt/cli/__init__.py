"""The command line. Each command returns an `Outcome`, and only `commands` prints it.

This module imports nothing slow, so that `main` catches Ctrl-C from the start.
"""

import sys
from collections.abc import Sequence

__all__ = ["main"]


_INTERRUPTED = 130  # what a shell reports for SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's own, and return its exit code."""
    try:
        from svmopt.cli.commands import run_command  # loads NumPy and SciPy

        return run_command(argv)
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return _INTERRUPTED
