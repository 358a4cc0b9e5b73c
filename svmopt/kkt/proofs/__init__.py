"""Statements about the exact optimum, with every rounding error counted.

The proofs are in docs/reference/mathematics.md.
"""
