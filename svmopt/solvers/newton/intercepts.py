"""The intercepts in Newton's equations, which are singular if no active row involves one."""

from __future__ import annotations

import numpy as np

from svmopt.data.arrays import Floats, Indices

_FLAT = 1e-12  # an eigenvalue this far below the largest is the rounding of 0


class Intercepts:
    """Finds the directions of b in which the Newton matrix is singular, and regularises them.

    `border`, shape (m, k), holds each row's coefficients of the k intercepts.
    """

    def __init__(self, border: Floats) -> None:
        self.border = border
        k = border.shape[1]
        self._any_row_will_do = k <= 1 and border.all()
        self._zeros = np.zeros(k)
        self._no_flats = np.zeros((k, 0))
        self._are_apart = k <= 1 or not (border[:, 0] * border[:, 1]).any()

    def flat_part(self, rows: Indices, g_b: Floats) -> Floats | None:
        """Project the gradient g_b onto the directions of b that change no margin of `rows`.

        May return None if there is no such direction.
        """
        if self._any_row_will_do:
            return None if rows.size else g_b
        flat = self._flat_directions(rows)
        return flat @ (g_b @ flat)

    def regulariser(self, rows: Indices, weights: Floats) -> Floats:
        """Return a diagonal, shape (k,), to add to the Newton matrix so that it is nonsingular.

        It holds one intercept still for each direction of b that changes no margin of `rows`. If
        the gradient has no part in those directions, the step is still exact.
        """
        if self._any_row_will_do:
            return self._zeros
        flat = self._flat_directions(rows)
        regulariser = self._zeros.copy()
        if flat.size:
            regulariser[np.argsort(-abs(flat).sum(axis=1))[: flat.shape[1]]] = weights.sum()
        return regulariser

    def _flat_directions(self, rows: Indices) -> Floats:
        """Return an orthonormal basis of the directions of b that change no margin of `rows`."""
        border = self.border[rows]
        if self._are_apart and border.any(axis=0).all():  # each has an active row of its own
            return self._no_flats
        values, vectors = np.linalg.eigh(border.T @ border)
        return vectors[:, values <= _FLAT * values[-1]]
