"""Solvers propose answers; `driver.solve` lets `verify` choose among them."""
