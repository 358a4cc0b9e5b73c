"""Recheck a certificate that svmopt saved: python recheck.py FILE

A certificate states a support-vector machine, and claims that lower <= optimum <= upper. This
program needs only Python's standard library. Its exit status is 0 if it proves the claim, 1 if it
does not, and 2 if the file is damaged or too large.

The proof is weak duality. `standard_form` writes the problem with rows r, as

    minimise    P = l1 |w|_1 + l2 |w|^2 / 2 + q.b + sum_r c_r xi_r^p
    subject to  z_r.w + e_r.b >= h_r - xi_r  and  xi_r >= 0,

where b holds the free scalars, such as the intercept, and an infinite cost c_r forces xi_r = 0.
Take any alpha >= 0 with sum_r alpha_r e_r = q, and let v = sum_r alpha_r z_r. Subtracting alpha_r
times each constraint from P, and then minimising over w and xi, shows that every feasible P is at
least

    D = h.alpha - max_w (v.w - l1 |w|_1 - l2 |w|^2 / 2) - sum_r max_xi (alpha_r xi - c_r xi^p).

So D <= optimum <= P at the file's two points, and it remains to test lower <= D and P <= upper.

A JSON number stands for the nearest float64, and a string "2/3" for that fraction. All arithmetic
is in fractions, except in `power_above` and `gaussian`. Those rely on the `decimal` module, whose
exp and ln are correctly rounded, and their errors are always counted against the claim.

Parts 1 and 2 hold all of the mathematics. Part 3 parses the file, and part 4 limits its size.
"""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal, Overflow
from fractions import Fraction
from math import inf, isfinite, lcm
from typing import Any, NamedTuple

UPWARDS = Context(prec=38, rounding=ROUND_CEILING, Emin=-400, Emax=400)
GAUSSIAN_ERROR = Fraction(1, 10**30)
ZERO = Fraction(0)
ONE = Fraction(1)

Vector = dict[Any, Fraction]  # the entries by index or by name; a missing one is 0
Extended = Fraction | float  # a fraction, or plus or minus infinity
Json = Any


class Row(NamedTuple):
    """The constraint z.w + e.b >= h - xi, where z is `sign` times point i, and xi costs c xi^p."""

    i: int
    sign: Fraction
    e: Vector
    h: Fraction
    c: Extended


class Kernel(NamedTuple):
    """x.z if linear, (gamma x.z + coef0)^degree if polynomial, or exp(-gamma |x - z|^2) if rbf."""

    name: str
    gamma: Fraction = ONE
    coef0: Fraction = ZERO
    degree: int = 1


class Problem(NamedTuple):
    """The standard form. Its points are the samples, and then the added constraints' normals."""

    points: list[Vector]
    kernel: Kernel
    rows: list[Row]
    q: Vector
    p: Fraction
    l1: Fraction
    l2: Fraction


class Claim(NamedTuple):
    """A certificate. With a kernel, w holds the coefficients of the samples in feature space."""

    title: str
    problem: Problem
    lower: Extended
    upper: Extended
    w: Vector | None
    b: Vector
    alpha: Vector | None


class NotProved(Exception):
    """The file is a certificate, but its points do not prove its bounds."""


# Part 1: the proof.


def check(claim: Claim) -> None:
    """Raise NotProved unless the claim's points prove that lower <= optimum <= upper."""
    dual = -inf if claim.alpha is None else dual_objective(claim.problem, claim.alpha)
    if not claim.lower <= dual:
        raise NotProved(f"lower exceeds the dual objective, {shown(dual, ROUND_FLOOR)}")
    primal = inf if claim.w is None else primal_objective(claim.problem, claim.w, claim.b)
    if not primal <= claim.upper:
        raise NotProved(f"upper is below the primal objective, {shown(primal, ROUND_CEILING)}")


def primal_objective(problem: Problem, w: Vector, b: Vector) -> Fraction:
    """Return an upper bound on P at (w, b) with the least slacks, which must be feasible."""
    if problem.kernel.name == "linear":
        products = {i: dot(x, w) for i, x in enumerate(problem.points)}
        error = ZERO
        squared_norm = dot(w, w)
    else:
        products, error = kernel_products(problem, w, range(len(problem.points)))
        squared_norm = dot(w, products) + error * norm1(w)

    total = problem.l1 * norm1(w) + problem.l2 * squared_norm / 2 + dot(problem.q, b)
    for r, row in enumerate(problem.rows):
        xi = row.h - row.sign * products[row.i] - dot(row.e, b) + error  # |sign| is 1
        if xi <= 0 or row.c == 0:
            continue
        if row.c == inf:
            raise NotProved(f"the primal point violates row {r}, which allows no slack")
        total += Fraction(row.c) * (xi if problem.p == 1 else power_above(xi, problem.p))
    return total


def dual_objective(problem: Problem, alpha: Vector) -> Fraction:
    """Return a lower bound on D at alpha, which must be feasible."""
    total = ZERO
    balance: Vector = {}
    coefficients: Vector = {}  # of the points in v
    for r, a in alpha.items():
        row = problem.rows[r]
        if a < 0 or (a > row.c and (problem.p == 1 or row.c == 0)):
            raise NotProved(f"alpha[{r}] is negative, or exceeds the cost of its row")
        total += a * row.h - loss_conjugate(a, row.c, problem.p)
        add(balance, a, row.e)
        add(coefficients, a, {row.i: row.sign})
    for name, wanted in problem.q.items():
        if balance.get(name, ZERO) != wanted:
            raise NotProved(f"alpha violates the dual's equality for {name}")
    return total - penalty_conjugate(problem, coefficients)


def loss_conjugate(a: Fraction, c: Extended, p: Fraction) -> Fraction:
    """Return an upper bound on the maximum of a xi - c xi^p over xi >= 0, for a feasible a > 0."""
    if p == 1 or c == inf:
        return ZERO
    xi = power_above(a / (p * Fraction(c)), 1 / (p - 1))  # where the derivative is 0
    return (1 - 1 / p) * a * xi


def penalty_conjugate(problem: Problem, coefficients: Vector) -> Fraction:
    """Return an upper bound on the maximum of v.w - l1 |w|_1 - l2 |w|^2 / 2 over w.

    v is the combination of the points with these coefficients.
    """
    if problem.kernel.name != "linear":  # then l1 = 0 and l2 = 1
        products, error = kernel_products(problem, coefficients, coefficients.keys())
        return (dot(coefficients, products) + error * norm1(coefficients)) / 2
    v: Vector = {}
    for i, coefficient in coefficients.items():
        add(v, coefficient, problem.points[i])
    excess = {j: abs(entry) - problem.l1 for j, entry in v.items() if abs(entry) > problem.l1}
    if not excess:
        return ZERO
    if problem.l2 == 0:
        raise NotProved("alpha violates the dual's constraint |v_j| <= l1")
    return dot(excess, excess) / (2 * problem.l2)


def kernel_products(problem: Problem, u: Vector, wanted: Iterable[int]) -> tuple[Vector, Fraction]:
    """Return sum_j u_j k(x_i, x_j) for each wanted i, and a bound on the error of each sum."""
    kernel = problem.kernel
    # Over a common denominator the points are integers, which multiply faster than fractions.
    unit = lcm(*{entry.denominator for x in problem.points for entry in x.values()})
    X = [{j: int(entry * unit) for j, entry in x.items()} for x in problem.points]
    gamma = kernel.gamma / unit**2
    squares = [dot(x, x) for x in X]

    def k(i: int, j: int) -> Fraction:
        if kernel.name == "rbf":
            return gaussian(gamma * (squares[i] + squares[j] - 2 * dot(X[i], X[j])))
        return (gamma * dot(X[i], X[j]) + kernel.coef0) ** kernel.degree

    products = {i: sum((u[j] * k(i, j) for j in u), ZERO) for i in wanted}
    return products, GAUSSIAN_ERROR * norm1(u) if kernel.name == "rbf" else ZERO


def gaussian(t: Fraction) -> Fraction:
    """Return exp(-t) to within GAUSSIAN_ERROR, for t >= 0."""
    if t > 70:  # exp(-70) < 4e-31
        return ZERO
    # Rounding -t and its exponential changes the result by under 1e-35, and `quantize` by 1e-31.
    value = UPWARDS.exp(rounded_up(-t))
    return Fraction(UPWARDS.quantize(value, Decimal("1e-31")))


def power_above(base: Fraction, exponent: Fraction) -> Fraction:
    """Return an upper bound on base^exponent, for base > 0 and exponent > 0."""
    try:
        # ln and exp round to the nearest decimal, so the next one up is an upper bound.
        logarithm = UPWARDS.next_plus(UPWARDS.ln(rounded_up(base)))
        power = UPWARDS.exp(rounded_up(exponent * Fraction(logarithm)))
        return Fraction(UPWARDS.next_plus(power))
    except (Overflow, OverflowError):
        raise NotProved("a power in the loss or in its conjugate is out of range") from None


def rounded_up(value: Fraction) -> Decimal:
    """Return the least decimal of 38 digits that is at least `value`."""
    return UPWARDS.divide(value.numerator, value.denominator)


def dot(u: Mapping[Any, Any], v: Mapping[Any, Any]) -> Any:
    """Return the inner product of two vectors of fractions, or of integers."""
    return sum(entry * v[j] for j, entry in u.items() if j in v)


def norm1(u: Vector) -> Fraction:
    """Return the sum of a vector's absolute values."""
    return sum(map(abs, u.values()), ZERO)


def add(total: Vector, factor: Fraction, u: Vector) -> None:
    """Add factor * u to the vector `total`, in place."""
    for j, entry in u.items():
        total[j] = total.get(j, ZERO) + factor * entry


# Part 2: the problem as it was stated, with f(x) = w.x + b, sample weights s and their sum S.

#: What each kind of problem states, besides the members that all have.
KINDS = {
    "svm": "y C p intercept",
    "nu-svm": "y nu",
    "one-class": "nu",
    "svr": "y C p epsilon intercept",
    "nu-svr": "y C nu",
}
KERNELS = {"linear": "", "polynomial": "gamma coef0 degree", "rbf": "gamma"}


def standard_form(stated: Json) -> Problem:
    """Return the standard form of a certificate's "problem", which must be convex."""
    own = choice(stated, "kind", KINDS)
    members(stated, "problem", f"kind {own} kernel l1 l2 features X sample_weight constraints")
    d = whole(stated["features"], "features")
    points = [vector(x, "a row of X", d) for x in array(stated["X"], "X")]
    rows, q = sample_rows(stated, len(points))

    for constraint in array(stated["constraints"], "constraints"):
        members(constraint, "a constraint", " ".join(["w", *q, "at_least"]))
        e = {name: number(constraint[name], f"a constraint's {name}") for name in q}
        rows.append(Row(len(points), ONE, e, number(constraint["at_least"], "at_least"), inf))
        points.append(vector(constraint["w"], "a constraint's w", d))

    kernel = read_kernel(stated["kernel"])
    p = number(stated.get("p", 1.0), "p", least=1)
    l1 = number(stated["l1"], "l1", least=0)
    l2 = number(stated["l2"], "l2", least=0)
    is_plain = l1 == 0 and l2 == 1 and not stated["constraints"]
    require(is_plain or kernel.name == "linear", "a kernel needs l1 = 0, l2 = 1 and no constraints")
    return Problem(points, kernel, rows, q, p, l1, l2)


def sample_rows(stated: Json, n: int) -> tuple[list[Row], Vector]:
    """Return the rows of a problem's n samples, and q, which names every free scalar."""
    kind = stated["kind"]
    s = [number(x, "a weight", least=0) for x in array(stated["sample_weight"], "sample_weight", n)]
    y = [number(x, "an entry of y") for x in array(stated.get("y", [1.0] * n), "y", n)]
    nu = number(stated.get("nu", 1.0), "nu", least=0)
    epsilon = number(stated.get("epsilon", 0.0), "epsilon", least=0)
    is_hard = kind == "svm" and stated["C"] == "inf"
    C = ONE if is_hard else number(stated.get("C", 1.0), "C", least=0)
    intercept = stated.get("intercept", True)
    require(isinstance(intercept, bool), "intercept must be true or false")
    require(n * bits([*s, nu, epsilon, C]) <= MAX_BITS, "it is too large: its costs are too long")
    S = sum(s, ZERO)
    require(S > 0 and 0 < nu <= 1, "some weight must be positive, and nu must be in (0, 1]")
    require(kind in ("svr", "nu-svr") or set(y) <= {-1, 1}, "each label must be -1 or 1")
    q = {"b": ZERO} if intercept else {}  # without an intercept, the primal point has no b

    if kind == "svm":  # y f(x) >= 1 - xi, at the cost C s
        costs = [inf if is_hard and weight > 0 else C * weight for weight in s]
        return [Row(i, y[i], {"b": y[i]}, ONE, costs[i]) for i in range(n)], q
    if kind == "nu-svm":  # y f(x) >= rho - xi, at the cost s / S, and P has the term -nu rho
        rows = [Row(i, y[i], {"b": y[i], "rho": -ONE}, ZERO, s[i] / S) for i in range(n)]
        return rows, q | {"rho": -nu}
    if kind == "one-class":  # w.x >= rho - xi, at the cost s / (nu S), and P has the term -rho
        return [Row(i, ONE, {"rho": -ONE}, ZERO, s[i] / (nu * S)) for i in range(n)], {"rho": -ONE}
    # A regression has sign (f(x) - y) >= -epsilon - xi for both signs, at the cost C s.
    sides = [(i, sign) for sign in (ONE, -ONE) for i in range(n)]
    if kind == "svr":
        return [Row(i, sign, {"b": sign}, sign * y[i] - epsilon, C * s[i]) for i, sign in sides], q
    # In a nu-svr epsilon is free, and P has the term C nu S epsilon.
    rows = [Row(i, sign, {"b": sign, "epsilon": ONE}, sign * y[i], C * s[i]) for i, sign in sides]
    return rows, q | {"epsilon": C * nu * S}


def read_kernel(stated: Json) -> Kernel:
    """Return a problem's kernel. The limits on its parameters make it positive semidefinite."""
    members(stated, "kernel", "name " + choice(stated, "name", KERNELS))
    gamma = number(stated.get("gamma", 1.0), "gamma", least=0)
    coef0 = number(stated.get("coef0", 0.0), "coef0", least=0)
    return Kernel(stated["name"], gamma, coef0, whole(stated.get("degree", 1.0), "degree"))


# Part 3: reading the file. Whatever is malformed, unknown or too large raises ValueError.

MAX_DIGITS = 4000  # of a numerator or a denominator
FRACTION = re.compile(f"-?[0-9]{{1,{MAX_DIGITS}}}/(?!0)[0-9]{{1,{MAX_DIGITS}}}")


def read(data: bytes) -> Claim:
    """Return the claim that the bytes of a certificate make."""
    require(len(data) <= MAX_BYTES, f"it is too large: the limit is {MAX_BYTES:,} bytes")
    require(data.count(b",") < MAX_NUMBERS, f"it is too large: the limit is {MAX_NUMBERS:,} values")
    try:
        file = json.loads(data, parse_int=float, object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"it is cut short, or is not JSON ({error}). Copy it again") from None
    is_ours = isinstance(file, dict) and file.get("format") == "svmopt-certificate"
    require(is_ours, "it is not a certificate. Name a file that Certificate.save wrote")
    version = whole(file.get("version"), "version")
    require(version == 1, f"it has version {version}. Use the recheck.py of a newer svmopt")
    members(file, "the file", "format version lower upper names problem primal dual")

    stated = file["problem"]
    problem = standard_form(stated)
    n = len(stated["X"])
    w = None
    b = {}
    alpha = None
    if file["primal"] is not None:
        members(file["primal"], "primal", " ".join(["w", *problem.q]))
        length = int(stated["features"]) if problem.kernel.name == "linear" else n
        w = vector(file["primal"]["w"], "w", length)
        b = {name: number(file["primal"][name], name) for name in problem.q}
    if file["dual"] is not None:
        members(file["dual"], "dual", "alpha")
        alpha = vector(file["dual"]["alpha"], "alpha", len(problem.rows))
    lower = -inf if file["lower"] == "-inf" else number(file["lower"], "lower")
    upper = inf if file["upper"] == "inf" else number(file["upper"], "upper")

    scalars = {name: value for name, value in stated.items() if not isinstance(value, list)}
    samples = "samples" if set(stated["sample_weight"]) == {1} else "weighted samples"
    title = f"{n} {samples}, {len(stated['constraints'])} added constraints, {json.dumps(scalars)}"
    claim = Claim(title, problem, lower, upper, w, b, alpha)
    require(steps(claim) <= MAX_STEPS, f"it is too large: the limit is {MAX_STEPS:,} steps")
    return claim


def number(value: Json, name: str, least: float = -inf) -> Fraction:
    """Return a finite JSON number, or a string such as "-2/3", as a fraction."""
    is_fraction = isinstance(value, str) and FRACTION.fullmatch(value)
    if not (is_fraction or (isinstance(value, float) and isfinite(value))):
        raise ValueError(f"{name} must be a finite number or a fraction, not {value!a:.40}")
    result = Fraction(value)
    if least > -inf and result < least:
        raise ValueError(f"{name} must be at least {least}, not {value!a:.40}")
    return result


def whole(value: Json, name: str) -> int:
    """Return a JSON number that is a positive integer."""
    is_whole = isinstance(value, float) and value.is_integer() and 1 <= value < 2**53
    require(is_whole, f"{name} must be a whole number from 1 to 2^53, not {value!a:.40}")
    return int(value)


def vector(value: Json, name: str, length: int) -> Vector:
    """Return the non-zero entries of an array, or of an object whose names are indices from 0."""
    if isinstance(value, dict):
        for key in value:
            if not (re.fullmatch("0|[1-9][0-9]{0,15}", key) and int(key) < length):
                raise ValueError(f"{name} has the index {key!a:.40}, outside 0 to {length - 1}")
    else:
        value = dict(enumerate(array(value, name, length)))
    entries = {int(j): number(entry, f"an entry of {name}") for j, entry in value.items()}
    return {j: entry for j, entry in entries.items() if entry}


def array(value: Json, name: str, length: int | None = None) -> list[Json]:
    """Return a JSON array, which must have this length if one is given."""
    require(isinstance(value, list), f"{name} must be an array")
    require(length in (None, len(value)), f"{name} has {len(value)} entries, not {length}")
    return value


def members(value: Json, name: str, expected: str) -> None:
    """Require a JSON object with exactly the members that `expected` names."""
    require(isinstance(value, dict), f"{name} must be an object")
    for key in sorted(value.keys() ^ set(expected.split())):
        fault = "has the unknown" if key in value else "lacks the"
        raise ValueError(f"{name} {fault} member {key!a:.40}")


def choice(value: Json, key: str, options: dict[str, str]) -> str:
    """Return the entry of `options` that the member `key` of a JSON object names."""
    name = value.get(key) if isinstance(value, dict) else None
    require(name in list(options), f"the {key} {name!a:.40} is none of {', '.join(options)}")
    return options[str(name)]


def without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    """Return a JSON object. A repeated name could show a reader one value and us another."""
    result = dict(pairs)
    require(len(result) == len(pairs), "an object has two members of one name")
    return result


def require(condition: object, cause: str) -> None:
    """Raise ValueError(cause) unless the condition holds."""
    if not condition:
        raise ValueError(cause)


# Part 4: the limits on size, which can only refuse a file. One within them takes a few minutes.

MAX_BYTES = 40_000_000
MAX_NUMBERS = 1_000_000
MAX_BITS = 200_000_000  # of all the samples' costs together
MAX_STEPS = 2_000_000_000  # as `steps` counts them


def steps(claim: Claim) -> int:
    """Estimate the work of `check`, in products of short integers."""
    problem = claim.problem
    kernel = problem.kernel
    w = claim.w or {}
    alpha = claim.alpha or {}
    entries = [entry for x in problem.points for entry in x.values()]
    others: list[Extended] = [*w.values(), *claim.b.values(), *alpha.values()]
    others += [problem.l1, problem.l2, problem.p]
    others += [x for row in problem.rows for x in (row.h, row.c, *row.e.values())]
    length = 2 * kernel.degree * bits([*entries, kernel.gamma, kernel.coef0]) + bits(others)
    # An operation on fractions takes about 50 steps, a kernel value 300 and a power 2,000.
    count = 50 * (len(entries) + len(others)) + 2000 * len(problem.rows) * (problem.p != 1)
    if kernel.name != "linear":
        n = len(problem.points)
        count += (n * len(w) + len(alpha) ** 2) * (300 + max(map(len, problem.points)))
    return count * (1000 + length) ** 2 // 1000**2  # long numbers multiply in quadratic time


def bits(values: list[Any]) -> int:
    """Return about how many bits the fractions among `values` take over a common denominator."""
    fractions = [value for value in values if isinstance(value, Fraction)]
    limit = 10**MAX_DIGITS
    common = 1
    for denominator in {value.denominator for value in fractions}:
        common = lcm(common, denominator)
        require(common < limit, "it is too large: its fractions' common denominator is too long")
    return common.bit_length() + max(int(value).bit_length() for value in fractions)


# The command.


def shown(value: Extended, rounding: str) -> str:
    """Return a bound in 17 digits, rounded in the direction that keeps it true."""
    if isinstance(value, float):
        return str(value)
    return f"{Context(17, rounding).divide(value.numerator, value.denominator):g}"


def main(arguments: list[str]) -> int:
    """Recheck the one file that is named, print the verdict, and return the exit status."""
    if len(arguments) != 1 or arguments[0] in ("-h", "--help"):
        print(__doc__, file=sys.stderr)
        return 2
    try:
        with open(arguments[0], "rb") as file:
            claim = read(file.read(MAX_BYTES + 1))
    except (OSError, ValueError, RecursionError) as error:
        print(f"Cannot check {arguments[0]!a}: {error}.", file=sys.stderr)
        return 2
    print(f"Problem: {claim.title}")
    try:
        check(claim)
    except NotProved as error:
        print(f"NOT PROVED: {error}.")
        return 1
    lower = shown(claim.lower, ROUND_FLOOR)
    upper = shown(claim.upper, ROUND_CEILING)
    print(f"Proved: {lower} <= optimum <= {upper}")
    print("Not checked: that the file's data and names are the ones you mean, and certify's other")
    print("claims (w_error, b_interval, the roles of the rows, and the labels of new points).")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
