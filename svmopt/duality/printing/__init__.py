"""cvxpy problems, and the derivations of their duals, as mathematics in plain text and LaTeX."""
