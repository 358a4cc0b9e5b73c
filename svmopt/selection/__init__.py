"""Choosing C: a path of warm-started solves, and cross-validation over it."""

from svmopt.selection.path import solve_path
from svmopt.selection.validation import CrossValidation, cross_validate

__all__ = ["CrossValidation", "cross_validate", "solve_path"]
