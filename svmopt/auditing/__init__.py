"""How far a model trained elsewhere is from the optimum of its own problem."""

from svmopt.auditing.verdict import Audit, audit

__all__ = ["Audit", "audit"]
