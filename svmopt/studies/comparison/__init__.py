"""Solvers side by side: what each claimed, and what `verify` found."""

from svmopt.studies.comparison.results import Comparison, Row
from svmopt.studies.comparison.study import compare

__all__ = ["Comparison", "Row", "compare"]
