"""The command line. Each command returns an `Outcome`, and only `commands` prints it."""

from svmopt.cli.running import main

__all__ = ["main"]
