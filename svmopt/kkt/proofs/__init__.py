"""Statements about the exact optimum, with every rounding error counted. See docs/proofs.md."""
