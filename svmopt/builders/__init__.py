"""To cvxpy and back. No other part of svmopt imports cvxpy."""
