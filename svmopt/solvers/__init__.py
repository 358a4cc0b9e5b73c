"""Solvers. Each takes a standard form and yields points, which only the KKT check can accept."""
