"""Comparing solvers: the status that each reports, and what `verify` finds of its answer."""

from svmopt.studies.comparison.results import Comparison
from svmopt.studies.comparison.rows import Row
from svmopt.studies.comparison.study import compare

__all__ = ["Comparison", "Row", "compare"]
