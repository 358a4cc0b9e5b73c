"""Support-vector machines as convex programs: built, solved and checked."""

from svmopt.errors import AccuracyWarning, NotSeparableError, SolverError

__version__ = "0.1.0"
__all__ = ["AccuracyWarning", "NotSeparableError", "SolverError"]
