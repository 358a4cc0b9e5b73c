"""Any continuous convex problem in cvxpy: an immutable copy of it, its conic form and its check."""
