"""Seeded classroom problems, and the answers that each common mistake gives to them."""

import math

import cvxpy as cp
import numpy as np

from svmopt import RBF, SVM, Solution, solve

FORMS = ("alpha", "w b", "alpha b", "alpha w b")


def exercise(seed, *, hard=False, kernel=False):
    """Return a small SVM with uneven classes, off the origin and with columns of unequal scale."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(15, 50), rng.integers(2, 6)
    y = np.where(np.arange(n) < rng.uniform(0.35, 0.65) * n, -1.0, 1.0)
    X = rng.normal(size=(n, d))
    X[:, 0] = y * (0.3 + abs(X[:, 0])) if hard else X[:, 0] + 0.8 * y
    X = X @ np.linalg.qr(rng.normal(size=(d, d)))[0] * rng.uniform(0.5, 2, d) + rng.uniform(1, 3, d)
    return SVM(
        X,
        y,
        C=math.inf if hard else float(rng.choice([0.5, 1, 2, 5, 10])),
        p=rng.choice([1, 2]),
        kernel=RBF(0.3) if kernel else None,
        sample_weight=rng.choice([0.5, 1, 2], n) if seed % 4 == 3 else None,
    )


def optimum(svm):
    """Return the optimal alpha, w and b by name."""
    found = solve(svm, tol=1e-9)
    return {"alpha": found.alpha, "w": found.w, "b": found.b}


def handed_in(values, form, decimals=None):
    """Return the values that `form` names, rounded if `decimals` is given."""
    given = {name: values[name] for name in form.split() if values[name] is not None}
    return given if decimals is None else {name: np.round(given[name], decimals) for name in given}


def times(values, factor, names):
    """Return the values with the named ones multiplied by a factor."""
    return values | {n: factor * values[n] for n in names.split() if values[n] is not None}


def standardised(svm):
    """Return the problem on columns of mean 0 and variance 1."""
    return svm.replace(X=(svm.X - svm.X.mean(axis=0)) / svm.X.std(axis=0))


def shifted_rbf(A, B):
    """Return the exercises' kernel with one more feature, which is 1 on every row."""
    return np.exp(-0.3 * ((A[:, None] - B) ** 2).sum(axis=2)) + 1


def penalised(svm):
    """Return the optimum with b as the weight of a feature that is 1 on every row."""
    if svm.kernel is not None:
        values = optimum(svm.replace(kernel=shifted_rbf, intercept=False))
        return values | {"b": values["alpha"] @ svm.y}
    values = optimum(svm.replace(X=np.c_[svm.X, np.ones(len(svm.y))], intercept=False))
    return values | {"w": values["w"][:-1], "b": values["w"][-1]}


def stopped_early(svm):
    """Return the first iterate of SMO with a relative gap under 0.005, and over 2e-5 if any is."""
    A, y = svm.gram(), svm.y
    costs = svm.C * svm.sample_weight
    upper = costs if svm.p == 1 else np.full(len(y), math.inf)
    Q = A if svm.p == 1 else A + np.diag(0.5 / costs)
    best = solve(svm).objective
    alpha = np.zeros(len(y))
    for _ in range(100_000):
        slope = y * (1 - Q @ alpha)
        up, down = np.where(y > 0, upper - alpha, alpha), np.where(y > 0, alpha, upper - alpha)
        i = np.argmax(np.where(up > 1e-12, slope, -math.inf))
        j = np.argmin(np.where(down > 1e-12, slope, math.inf))
        curvature = Q[i, i] + Q[j, j] - 2 * y[i] * y[j] * Q[i, j]
        step = min((slope[i] - slope[j]) / curvature, up[i], down[j])
        alpha[[i, j]] += step * y[i], -step * y[j]
        found = Solution(svm, alpha=alpha)
        if found.objective - (alpha.sum() - alpha @ Q @ alpha / 2) < 0.005 * best:
            break
    return {"alpha": alpha, "w": found.w, "b": found.b}


def _shifted_b(svm, rng):
    values = optimum(svm)
    return values | {"b": values["b"] + rng.choice([-1, 1]) * rng.uniform(0.3, 1)}


def _no_half_in_the_dual(svm, rng):
    return times(optimum(svm.replace(C=2 * svm.C)), 0.5, "alpha w") | {"b": rng.normal()}


WITH_ALPHA = ("alpha", "alpha b", "alpha w b")
WITH_W = ("w b", "alpha w b")
#: For each mistake: the values that it gives, the forms that show it, and the words of its cause.
MISTAKES = {
    "b": (_shifted_b, FORMS[1:], r"is right.*; b should be"),
    "sign": (lambda svm, _: times(optimum(svm), -1, "w b"), WITH_W, r"sign of \(w, b\) is flipped"),
    "scale": (
        lambda svm, rng: times(optimum(svm), rng.choice([0.2, 1.7, math.pi]), "w b"),
        WITH_W,
        r"scale of \(w, b\) is off: it is (0\.2|1\.7|3\.14)",
    ),
    "factor": (
        lambda svm, _: times(optimum(svm), 3, "alpha"),
        WITH_ALPHA,
        r"Alpha is off by a factor of (3|2\.99)",
    ),
    "half": (_no_half_in_the_dual, FORMS, "missing (or an extra )?½"),
    "signed": (lambda svm, _: times(optimum(svm), svm.y, "alpha"), WITH_ALPHA, "Alpha is signed"),
    "C/n": (lambda svm, _: optimum(svm.replace(C=svm.C / len(svm.y))), FORMS, r"\(C/n\)"),
    "C": (lambda svm, _: optimum(svm.replace(C=0.137 * svm.C)), FORMS, r"optimum for C=\S+ "),
    "p": (lambda svm, _: optimum(svm.replace(p=3 - svm.p)), FORMS, r"for p=\d instead of p=\d"),
    "balance": (
        lambda svm, _: optimum(svm.replace(intercept=False)),
        FORMS,
        r"the constraint sum\(alpha y\) = 0",
    ),
    "penalised": (lambda svm, _: penalised(svm), FORMS, "penalised intercept"),
    "standardised": (lambda svm, _: optimum(standardised(svm)), FORMS, "standardised columns"),
    "early": (lambda svm, _: stopped_early(svm), FORMS, "answer is nearly right.*stopped early"),
}
_SOFT_ONLY = ("C/n", "C", "p", "balance")  # no plane through the origin need separate the classes


def submission(mistake, seed, decimals=None):
    """Return a problem, and the values of an answer with this mistake. The seed chooses which."""
    make, forms, _ = MISTAKES[mistake]
    form = forms[seed // 5 % len(forms)]
    hard = seed % 5 == 1 and mistake not in _SOFT_ONLY
    svm = exercise(seed, hard=hard, kernel=seed % 5 == 2 and "w" not in form)
    return svm, handed_in(make(svm, np.random.default_rng(seed)), form, decimals)


def classroom():
    """Return thirty points in the plane, of two classes that overlap."""
    y = np.repeat([-1.0, 1], [18, 12])
    X = np.random.default_rng(1).normal(size=(30, 2)) + np.outer(y, [1, 0.5]) + [1, 2]
    return SVM(X, y, C=2)


def dual_by_hand(svm, half=0.5, balanced=True, solver="CLARABEL"):
    """Return the answer of a dual written in cvxpy, with b averaged over its free rows."""
    Z, a = svm.y[:, None] * svm.X, cp.Variable(len(svm.y))
    costs = svm.C * svm.sample_weight
    rows = [a >= 0, a <= costs] + [svm.y @ a == 0] * balanced
    cp.Problem(cp.Maximize(cp.sum(a) - half * cp.sum_squares(Z.T @ a)), rows).solve(solver)
    alpha = np.where(a.value > 1e-6, a.value, 0)
    w, free = Z.T @ alpha, (alpha > 0) & (alpha < costs - 1e-6)
    return {"alpha": alpha, "w": w, "b": np.mean((svm.y - svm.X @ w)[free]) if free.any() else 0.0}


def primal_by_hand(svm, half=0.5, on_b=0.0, total=cp.sum, solver="CLARABEL"):
    """Return the answer of a primal written in cvxpy, with its multipliers as alpha."""
    w, b, xi = cp.Variable(svm.X.shape[1]), cp.Variable(), cp.Variable(len(svm.y), nonneg=True)
    margins = cp.multiply(svm.y, svm.X @ w + b) >= 1 - xi
    loss = total(cp.multiply(svm.sample_weight, xi if svm.p == 1 else xi**2))
    objective = half * cp.sum_squares(w) + on_b * b**2 + svm.C * loss
    cp.Problem(cp.Minimize(objective), [margins]).solve(solver)
    return {"alpha": margins.dual_value, "w": w.value, "b": float(b.value)}
