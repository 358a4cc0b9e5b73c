"""Auditing a model that another library trained: how far it is from the optimum of its problem."""
