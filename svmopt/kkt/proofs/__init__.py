"""Rigorous bounds on the exact optimum, with every rounding error counted."""
