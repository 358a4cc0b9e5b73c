"""The exact optimum in fractions, by an active-set method on the dual in integer arithmetic."""
