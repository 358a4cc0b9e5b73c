"""The Lagrangian dual of a cvxpy problem, in the problem's own symbols.

`lagrangian` walks the expression trees from the root to the leaves, with the rules of `adjoints`,
`conjugates` and `cones`. The result is a `DualProgram` with one stationarity equation for each
variable. `elimination` then removes as many multipliers from it as it can. The expressions in
between are `Combination` objects, which `emission` converts to cvxpy.
"""
