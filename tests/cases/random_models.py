"""Random convex problems from the supported atoms, with indexing, broadcasting and stacking."""

import cvxpy as cp
import numpy as np

SHAPES = [(), (3,), (4,), (3, 4)]


class RandomModel:
    """A feasible and bounded problem, drawn from a seed.

    Every constraint holds strictly at 0, where every atom is inside its domain, and each variable
    has a square in the objective or a bound on its norm.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.count = 0
        shapes = [(3,), *(self.choice(SHAPES) for _ in range(self.rng.integers(3)))]
        self.variables = [self.variable(*pair) for pair in zip("wcg", shapes, strict=False)]
        terms = [self.convex((), 2) for _ in range(self.rng.integers(1, 3))]
        terms.append(self.affine((), 1))
        constraints = [self.constraint() for _ in range(self.rng.integers(3))]
        for x in self.variables:
            if self.rng.random() < 0.7:
                terms.append(self.positive(()) * cp.sum_squares(x))
            else:
                constraints.append(self.choice([cp.pnorm, cp.norm1, cp.norm_inf])(x) <= 1.5)
        total = sum(terms)
        goal = cp.Minimize(total) if self.rng.random() < 0.8 else cp.Maximize(-total)
        self.problem = cp.Problem(goal, constraints)

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def variable(self, name, shape):
        attributes = self.choice([{}, {}, {}, {"nonneg": True}, {"bounds": [-1, 0.5]}])
        return cp.Variable(shape, name=name, **attributes)

    def named(self, value, **attributes):
        """Return an array as a named constant or parameter, and sometimes a number as it is."""
        if not np.ndim(value) and self.rng.random() < 0.6:
            return float(value)
        self.count += 1
        name = f"{'cdP'[np.ndim(value)]}_{self.count}"
        if self.rng.random() < 0.2:
            return cp.Parameter(np.shape(value), name=name, value=value, **attributes)
        return cp.Constant(value, name=name)

    def constant(self, shape):
        return self.named(
            self.rng.uniform(0.2, 1, shape).round(2) * self.rng.choice([-1, 1], shape)
        )

    def positive(self, shape):
        return self.named(self.rng.uniform(0.3, 2, shape).round(1), nonneg=True)

    def narrower(self, shape):
        """Return a shape that broadcasts to `shape`."""
        return self.choice([(), shape[-1:], shape])

    def leaf(self, shape):
        x = self.choice(self.variables)
        if x.shape == shape:
            return x
        size = int(np.prod(shape))
        flat = cp.vec(x, order="F")
        if self.rng.random() < 0.3:
            return flat[self.rng.integers(x.size, size=shape)] if shape else flat[-1]
        return cp.reshape(self.constant((size, x.size)) @ flat, shape, order=self.choice("FC"))

    def affine(self, shape, depth):
        if not depth:
            return self.leaf(shape)

        def part(shape=shape):
            return self.affine(shape, self.rng.integers(depth))

        options = [
            lambda: part() + part(self.narrower(shape)),
            lambda: part() - self.constant(self.narrower(shape)),
            lambda: -part(),
            lambda: cp.multiply(self.constant(self.narrower(shape)), part()),
            lambda: part() / self.positive(self.narrower(shape)),
        ]
        if not shape:
            options += [
                lambda: cp.sum(part(self.choice(SHAPES))),
                lambda: part((3,)) @ self.constant((3,)),
                lambda: part((3, 4))[1, -1],
                lambda: cp.trace(part((3, 3))),
            ]
        elif len(shape) == 1:
            (n,) = shape
            options += [
                lambda: self.constant((n, 4)) @ part((4,)),
                lambda: part((3,)) @ self.constant((3, n)),
                lambda: part((n, 4)) @ self.constant((4,)),
                lambda: self.constant((3,)) @ part((3, n)),
                lambda: part((n + 1,))[1:],
                lambda: part()[::-1],
                lambda: part((3, n))[2],
                lambda: cp.diff(part((n + 1,))),
                lambda: cp.cumsum(part()),
                lambda: cp.sum(part((n, 3)), axis=1),
                lambda: cp.hstack([part((n - 1,)), part(())]) if n > 1 else part(),
            ]
        else:
            m, n = shape
            options += [
                lambda: part((n, m)).T,
                lambda: self.constant((m, 2)) @ part((2, n)),
                lambda: part((m, 2)) @ self.constant((2, n)),
                lambda: cp.vstack([part((n,)) for _ in range(m)]),
                lambda: cp.hstack([part((m, 1)), part((m, n - 1))]) if n > 1 else part(),
                lambda: part() + part((m,))[:, None],
            ]
        return self.choice(options)()

    def convex(self, shape, depth):
        """Return a convex expression of this shape, with atoms nested up to `depth` deep."""

        def u(shape=shape):
            return self.affine(shape, self.rng.integers(3))

        def inner(shape=shape):
            return self.convex(shape, depth - 1) if depth and self.rng.random() < 0.6 else u(shape)

        def inside(shape=shape):
            """Return an affine expression that is 2 at the origin."""
            return 2 + self.leaf(shape)

        options = [
            lambda: cp.pos(inner()),
            lambda: cp.maximum(inner(), u(self.narrower(shape)), self.constant(())),
            lambda: -cp.minimum(-inner(), u()),
            lambda: cp.abs(u()),
            lambda: cp.square(u()),
            lambda: cp.square(cp.pos(inner())),
            lambda: cp.power(cp.pos(inner()), self.choice([1.5, 3])),
            lambda: cp.power(u() / 2, 4),
            lambda: cp.inv_pos(inside()),
            lambda: -cp.sqrt(inside()),
            lambda: -cp.log(inside()),
            lambda: -cp.entr(inside()),
            lambda: cp.huber(u(), 0.5),
            lambda: cp.logistic(inner()),
            lambda: cp.exp(u() / 3),
            lambda: cp.multiply(self.positive(self.narrower(shape)), inner()) + u(),
        ]
        if not shape:
            wide = self.choice(SHAPES[1:])
            matrix = self.rng.normal(size=(3, self.choice([2, 3])))
            options += 2 * [lambda: cp.sum(self.convex(wide, depth - 1 if depth else 0))]
            options += [
                lambda: cp.norm1(u(wide)),
                lambda: cp.norm_inf(u(wide)),
                lambda: cp.pnorm(u(wide), self.choice([1.5, 2, 3])),
                lambda: cp.sum_squares(u(wide)),
                lambda: cp.quad_over_lin(u(wide), inside()),
                lambda: cp.quad_form(
                    u((3,)), cp.psd_wrap(cp.Constant(matrix @ matrix.T, name="Q"))
                ),
                lambda: cp.max(inner(wide)),
                lambda: -cp.min(-inner(wide)),
                lambda: cp.log_sum_exp(inner(wide)),
                lambda: cp.sum_largest(inner(wide), 2),
                lambda: cp.normNuc(u((3, 4))),
                lambda: cp.sigma_max(u((3, 4))),
                lambda: cp.kl_div(inside(), inside()),
            ]
        elif len(shape) == 1:
            axis = self.rng.integers(2)
            wide = (*shape, 3) if axis else (3, *shape)
            options += [
                lambda: cp.max(inner(wide), axis=axis),
                lambda: cp.norm(u(wide), self.choice([1, 2, "inf"]), axis=axis),
                lambda: cp.log_sum_exp(u(wide), axis=axis),
                lambda: cp.hstack([inner(()) for _ in range(shape[0])]),
            ]
        return self.choice(options)()

    def at_origin(self, expression):
        for x in self.variables:
            x.value = np.zeros(x.shape)
        value = np.array(expression.value)
        for x in self.variables:
            x.value = None
        return value

    def constraint(self):
        shape = self.choice(SHAPES)
        kind = self.rng.random()
        if kind < 0.15:
            g = self.affine((), 2)
            return g == float(self.at_origin(g))
        if kind < 0.25:
            return cp.SOC(2 + self.leaf(()), self.leaf((3,)))
        g = self.affine(shape, 2) if kind < 0.55 else self.convex(shape, 1)
        return g <= self.named((self.at_origin(g) + 0.3).round(2))
