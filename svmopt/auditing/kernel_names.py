"""The kernels under the names that scikit-learn and LIBSVM give them."""

from __future__ import annotations

from typing import Any

from svmopt.kernels import RBF, Kernel, Polynomial, Precomputed


def named_kernel(name: Any, gamma: float, degree: int, coef0: float) -> Kernel:
    """Return the kernel that scikit-learn or LIBSVM knows by this name."""
    match name:
        case "linear":
            return None
        case "rbf":
            return RBF(gamma)
        case "poly" | "polynomial":
            return Polynomial(degree, gamma, coef0)
        case "precomputed":
            return Precomputed()
        case "sigmoid":
            raise ValueError(
                "The sigmoid kernel is not positive semidefinite, so its problem is not convex and "
                'has no optimum that a check could confirm. Use "rbf".'
            )
    raise ValueError(f'The kernel must be "linear", "rbf", "poly" or "precomputed", not {name!r}.')
