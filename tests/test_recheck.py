"""The stand-alone checker accepts true certificates, no false one, and refuses damaged files."""

import ast
import contextlib
import copy
import json
import math
import shutil
import subprocess
import sys
import types
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from cases.drawn import VARIANTS, answers
from cases.optima import exact, mp
from cases.problems import exact_solution, hard_cases
from cases.rational import Rational
from scipy import sparse

from svmopt import RBF, SVM, SVR, ElasticNet, NuSVM, OneClassSVM, Polynomial, certify, recheck

pytestmark = pytest.mark.filterwarnings("ignore::svmopt.AccuracyWarning")
CHECKER = Path(recheck.__file__)
FIXTURES = Path(__file__).parent / "fixtures" / "certificates"
EXACT_KINDS = ["svm", "nu", "one class", "tube", "tube by nu"]


def fixture(name):
    return json.loads((FIXTURES / f"v1-{name}.json").read_text())


def changed(document, place, value):
    """Return a copy of a certificate with `value` at a place such as ("problem", "X", 0, 1)."""
    document = copy.deepcopy(document)
    parent = document
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    return document


@pytest.fixture
def verdict(tmp_path, capsys):
    """Return a function from a certificate, or its bytes, to the exit status and the output."""

    def run(content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / "proof.json").write_bytes(data)
        status = recheck.main([str(tmp_path / "proof.json")])
        return status, "".join(capsys.readouterr())

    return run


def test_it_imports_only_the_standard_library_which_nothing_beside_it_shadows():
    nodes = list(ast.walk(ast.parse(CHECKER.read_text("ascii"))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.split(".")[0] for name in names} <= sys.stdlib_module_names
    beside = {path.name.split(".")[0] for path in CHECKER.parent.iterdir()}
    assert not beside & sys.stdlib_module_names


@pytest.mark.parametrize("name", hard_cases())
def test_a_copy_accepts_each_hard_case_in_isolation(name, tmp_path):
    case = hard_cases()[name]
    certify(exact_solution(case)).save(tmp_path / "proof.json")
    shutil.copy(CHECKER, tmp_path)
    command = [sys.executable, "-I", "-S", "recheck.py", "proof.json"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    _, lower, _, _, _, upper = output.splitlines()[1].split()
    assert Fraction(lower) <= case.optimum <= Fraction(upper)
    assert "Not checked" in output


def test_it_runs_in_place_and_its_exit_status_is_the_verdict(tmp_path):
    (tmp_path / "false.json").write_text(json.dumps(fixture("svm") | {"lower": 99}))
    for file, status in [
        (FIXTURES / "v1-rbf.json", 0),
        ("false.json", 1),
        ("absent", 2),
        ("-h", 2),
    ]:
        done = subprocess.run([sys.executable, CHECKER, file], cwd=tmp_path, capture_output=True)
        assert done.returncode == status
        assert b"Traceback" not in done.stderr


@pytest.mark.parametrize("path", sorted(FIXTURES.iterdir()), ids=lambda path: path.stem)
def test_a_stored_certificate_is_accepted_for_ever_but_not_with_a_tighter_bound(path, verdict):
    assert verdict(path.read_bytes())[0] == 0
    document = json.loads(path.read_text())
    assert verdict(document | {"lower": document["lower"] + 1e-4})[0] == 1
    assert verdict(document | {"upper": document["lower"] - 1e-4})[0] == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_is_accepted(encoding, verdict):
    text = json.dumps(fixture("l1"), sort_keys=True, indent="\t").replace("\n", "\r\n")
    assert verdict(text.encode(encoding))[0] == 0


# Soundness, against optima that Lemke's method finds in exact arithmetic.


def saved_optima(path, seeds, kinds=EXACT_KINDS, variants=VARIANTS):
    """Yield the exact optimum of each drawn problem, and a certificate of it."""
    for optimum in answers(kinds, variants, seeds):
        svm = optimum.problem.svm
        if svm.kernel is not None:  # a precomputed kernel's matrix serves as samples
            kernel = svm.kernel if isinstance(svm.kernel, Polynomial) else RBF(0.5)
            optimum = Rational(svm.replace(kernel=kernel)).optimum()
        if optimum is not None:
            certify(optimum.candidate()).save(path)
            yield optimum, json.loads(path.read_text())


def restated(problem, added):
    """Return the exact problem that a certificate states, without help from the checker."""

    def matrix(rows):
        result = np.zeros((len(rows), problem["features"]))
        for i, row in enumerate(rows):
            for j, entry in row.items() if isinstance(row, dict) else enumerate(row):
                result[i, int(j)] = entry
        return result

    shape = dict(problem["kernel"])
    kernel = {"linear": lambda: None, "rbf": RBF, "polynomial": Polynomial}[shape.pop("name")]
    names = problem.keys() & {"y", "nu", "p", "epsilon", "intercept", "sample_weight"}
    options = {name: problem[name] for name in names} | {"kernel": kernel(**shape)}
    if "C" in problem:
        options["C"] = float(problem["C"])
    if (problem["l1"], problem["l2"]) != (0, 1):
        options["penalty"] = ElasticNet(problem["l1"], problem["l2"])
    if added:
        G = sparse.csr_array(matrix([row["w"] for row in problem["constraints"]]))
        h = np.array([row["at_least"] for row in problem["constraints"]], float)
        added = added._replace(G=G, h=h)
    kind = {"svm": SVM, "nu-svm": NuSVM, "one-class": OneClassSVM}.get(problem["kind"], SVR)
    return Rational(kind(matrix(problem["X"]), **options), added)


def numbers_in(value, place):
    """Yield the place and the value of each finite number in a part of a certificate."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_in(item, (*place, key))
    elif type(value) in (int, float) or (isinstance(value, str) and "/" in value):
        yield place, float(Fraction(value))


def accepts(checker, document):
    try:
        checker.check(checker.read(json.dumps(document).encode()))
    except (ValueError, checker.NotProved):
        return False
    return True


def altered(document, part, rng):
    """Return a certificate with one number of this part changed, or with all of alpha scaled."""
    places = [
        (place, number)
        for place, number in numbers_in(document[part], (part,))
        if place[-1] not in ("b", "rho", "epsilon") or "constraints" not in place
    ]
    if not places:
        return document
    if part == "dual" and rng.integers(2):  # this keeps alpha @ y = 0
        factor = Fraction(rng.choice(["1001/1000", "-1", "2"]))
        alpha = document["dual"]["alpha"]
        scaled = {str(at[-1]): as_text(factor * Fraction(alpha[at[-1]])) for at, _ in places}
        return changed(document, ("dual", "alpha"), scaled)
    place, old = places[rng.integers(len(places))]
    new = rng.choice([0, -old, old * 1.001, old * 0.999, 2 * old, old + 1, old - 1e-9])
    return changed(document, place, float(new))


def optimum_of(problem, added):
    """Return the exact optimum of a certificate's problem, or None if there is no reference."""
    try:
        problem = restated(problem, added)
    except (ValueError, TypeError):  # svmopt itself does not take this problem
        return None
    return problem.optimum() if problem.p in (1, 2) else None


def false_acceptances(checker, path, seeds, kinds=EXACT_KINDS, variants=VARIANTS):
    """Yield each altered certificate that is accepted with a bound just past the exact optimum."""
    rng = np.random.default_rng(0)
    step = Fraction(1, 10**50)  # the reference has 80 digits of a Gaussian
    for original, document in saved_optima(path, seeds, kinds, variants):
        assert accepts(recheck, document)
        for part in ["names", *3 * ["problem"], *4 * ["primal"], *8 * ["dual"]]:
            other = altered(document, part, rng)
            optimum = original
            if part == "problem":
                optimum = optimum_of(other["problem"], original.problem.added)
            if optimum is None:
                continue
            value = round(optimum.value / step) * step
            claims = [
                other | {"lower": as_text(value + step), "upper": "inf", "primal": None},
                other | {"lower": "-inf", "upper": as_text(value - step), "dual": None},
            ]
            yield from (claim for claim in claims if accepts(checker, claim))


def as_text(fraction):
    return f"{fraction.numerator}/{fraction.denominator}"


def test_no_altered_certificate_proves_a_false_bound(tmp_path):
    assert list(false_acceptances(recheck, tmp_path / "proof.json", range(2))) == []


@pytest.mark.slow
def test_no_altered_certificate_of_many_more_proves_a_false_bound(tmp_path):
    assert list(false_acceptances(recheck, tmp_path / "proof.json", range(2, 10))) == []


@pytest.mark.parametrize(
    ("right", "wrong", "kind", "variant"),
    [
        ("problem.p == 1 or row.c == 0", "row.c == 0", "svm", "linear"),
        ("balance.get(name, ZERO) != wanted", "False", "nu", "linear"),
        ("xi <= 0 or row.c == 0", "xi <= 0 or row.c in (0, inf)", "svm", "constrained"),
        ("if not excess:", "if not excess or not problem.l2:", "tube by nu", "linear"),
        ("return (1 - 1 / p) * a * xi", "return ZERO", "tube", "linear"),
        ("s[i] / (nu * S)", "s[i] / S", "one class", "linear"),
        (" + kernel.coef0)", ")", "svm", "kernel"),
    ],
)
def test_a_checker_with_a_fault_is_caught(right, wrong, kind, variant, tmp_path):
    source = CHECKER.read_text()
    assert source.count(right) == 1
    faulty = types.ModuleType("faulty")
    exec(source.replace(right, wrong), vars(faulty))
    found = false_acceptances(faulty, tmp_path / "proof.json", range(40), [kind], [variant])
    assert next(found, None)


def test_both_objectives_are_the_optimum_at_an_exact_optimum(tmp_path):
    for optimum, document in saved_optima(tmp_path / "proof.json", range(2)):
        svm = optimum.problem.svm
        problem = recheck.read(json.dumps(document).encode()).problem
        w, alpha = ({j: x for j, x in enumerate(v) if x} for v in (optimum.w, optimum.alpha))
        b = {
            name: Fraction(optimum.intercepts[0] @ exact(column)) / len(column)
            for name, column in svm.intercepts.items()
        }
        is_rbf = isinstance(svm.kernel, RBF)
        slack = 0 if problem.p == 1 and not is_rbf else 1e-20 * (1 + abs(optimum.value))
        lower = recheck.dual_objective(problem, alpha)
        assert isinstance(lower, Fraction)
        assert 0 <= optimum.value - lower <= slack
        if not (is_rbf and svm.form.is_hard_margin):  # its margins of exactly 1 cannot be proved
            upper = recheck.primal_objective(problem, w, b)
            assert isinstance(upper, Fraction)
            assert 0 <= upper - optimum.value <= slack


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_at_any_magnitude_each_objective_errs_against_the_claim(kernel):
    """With one row and no intercept, both objectives have a closed form."""
    rng = np.random.default_rng(0)
    compared = 0
    for _ in range(400):
        decades = rng.choice([1, 30, 300])
        x, c, w, a = map(Fraction, 10 ** rng.uniform(-decades, decades, 4))
        w *= rng.choice([-1, 1]).item()
        p = 1 + Fraction(10 ** rng.uniform(-3, 2))
        row = recheck.Row(0, Fraction(1), {}, Fraction(1), c)
        problem = recheck.Problem([{0: x}], recheck.Kernel(kernel), [row], {}, p, 0, Fraction(1))
        x = x if kernel == "linear" else 1
        slack = (mp.convert(a / (p * c))) ** mp.convert(1 / (p - 1))
        loss = mp.convert(c) * mp.convert(max(1 - w * x, 0)) ** mp.convert(p)
        conjugate = mp.convert((1 - 1 / p) * a) * slack
        with contextlib.suppress(recheck.NotProved):  # a power is out of range
            assert mp.convert(recheck.primal_objective(problem, {0: w}, {}) - w * w / 2) >= loss
            lower = recheck.dual_objective(problem, {0: a})
            assert mp.convert(a - (a * x) ** 2 / 2 - lower) >= conjugate
            compared += 1
    assert compared > 200


def test_the_verdict_says_if_the_samples_have_weights(verdict):
    document = changed(fixture("svm"), ("problem", "sample_weight"), [1] * 6)
    assert "6 samples" in verdict(document)[1]
    weighted = changed(document, ("problem", "sample_weight", 5), "1/2")
    assert "6 weighted samples" in verdict(weighted)[1]


def test_powers_and_gaussians_are_within_their_stated_errors():
    rng = np.random.default_rng(0)
    for _ in range(300):
        base = Fraction(10 ** rng.uniform(-30, 30)) / 3
        exponent = Fraction(rng.uniform(0.01, 9))
        true = exact(mp.power(mp.convert(base), mp.convert(exponent))).item()
        assert true < recheck.power_above(base, exponent) < true * (1 + Fraction(1, 10**32))
        t = Fraction(10 ** rng.uniform(-3, 2.1)) / 3 * rng.choice([1, 2, 3]).item()
        true = exact(mp.exp(-mp.convert(t))).item()
        assert abs(recheck.gaussian(t) - true) < recheck.GAUSSIAN_ERROR / 2
    assert 0 < recheck.power_above(Fraction(1, 2), Fraction(1e300)) < 1e-300
    assert recheck.power_above(Fraction(1), Fraction(1e300)) >= 1
    with pytest.raises(recheck.NotProved, match="out of range"):
        recheck.power_above(Fraction(2), Fraction(1e300))


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("svm", ("dual",), None, "lower exceeds the dual objective, -inf"),
        ("svm", ("primal",), None, "upper is below the primal objective, inf"),
        ("svm", ("dual", "alpha"), {"0": -1, "2": -1}, "alpha[0] is negative"),
        ("rbf", ("problem", "sample_weight", 0), 0, "alpha[0] is negative, or exceeds"),
        ("hard", ("primal", "b"), 0, "which allows no slack"),
        ("nu-svm", ("problem", "nu"), 0.5, "equality for rho"),
        ("l1", ("problem", "l1"), 0.01, "|v_j| <= l1"),
    ],
)
def test_a_failed_proof_names_its_step(name, place, value, cause, verdict):
    status, output = verdict(changed(fixture(name), place, value))
    assert status == 1
    assert cause in output
    assert "Proved" not in output


COPRIME = [f"1/{10**1000 + k}" for k in range(6)]
DAMAGE = [
    ("svm", ("format",), "svmopt-model", "not a certificate"),
    ("svm", ("version",), 2, "newer svmopt"),
    ("svm", ("version",), True, "version must be"),
    ("svm", ("w_error",), 0, "unknown member 'w_error'"),
    ("svm", ("lower",), math.nan, "lower must be a finite"),
    ("svm", ("lower",), "inf", "lower must be a finite"),
    ("svm", ("upper",), 10**400, "upper must be a finite"),
    ("svm", ("upper",), "1e999999999", "upper must be a finite"),
    ("svm", ("upper",), "1/0", "upper must be a finite"),
    ("svm", ("upper",), "9" * 5000 + "/1", "upper must be a finite"),
    ("svm", ("problem",), [], "is none of svm"),
    ("svm", ("problem", "kind"), ["\x1b[2J"], "is none of svm"),
    ("svm", ("problem", "nu"), 0.5, "unknown member 'nu'"),
    ("svm", ("problem", "C"), -1, "C must be at least 0"),
    ("svr", ("problem", "C"), "inf", "C must be a finite"),
    ("svm", ("problem", "p"), 0.5, "p must be at least 1"),
    ("svm", ("problem", "l1"), -1, "l1 must be at least 0"),
    ("svm", ("problem", "l2"), -1, "l2 must be at least 0"),
    ("svm", ("problem", "intercept"), 0, "true or false"),
    ("svm", ("problem", "y", 0), 2, "-1 or 1"),
    ("svm", ("problem", "y"), [1, -1], "y has 2 entries, not 6"),
    ("svm", ("problem", "sample_weight", 0), -1, "weight must be at least 0"),
    ("svm", ("problem", "sample_weight"), COPRIME, "common denominator"),
    ("nu-svm", ("problem", "sample_weight"), [0] * 6, "some weight"),
    ("one-class", ("problem", "nu"), 0, "nu must be in"),
    ("svr", ("problem", "epsilon"), -1, "epsilon must be at least 0"),
    ("svm", ("problem", "X", 0), [1], "has 1 entries, not 2"),
    ("svm", ("problem", "X", 0, 0), True, "must be a finite"),
    ("svm", ("problem", "X", 0), {"2": 1}, "outside 0 to 1"),
    ("svm", ("problem", "X", 0), {"-1": 1}, "outside 0 to 1"),
    ("svm", ("problem", "X", 0), {"1": 1, "01": 2}, "index '01'"),
    ("rbf", ("problem", "kernel", "gamma"), -1, "gamma must be at least 0"),
    ("rbf", ("problem", "kernel", "name"), "sigmoid", "name 'sigmoid' is none of"),
    ("rbf", ("problem", "l2"), 2, "a kernel needs"),
    ("constrained", ("problem", "kernel"), {"name": "rbf", "gamma": 1}, "a kernel needs"),
    ("nu-svm", ("problem", "kernel", "coef0"), -1, "coef0 must be at least 0"),
    ("nu-svm", ("problem", "kernel", "degree"), 1.5, "degree must be a whole"),
    ("nu-svm", ("problem", "kernel", "degree"), -2, "degree must be a whole"),
    ("nu-svm", ("problem", "kernel", "degree"), 10**9, "too large"),
    ("l1", ("primal", "b"), 1, "unknown member 'b'"),
    ("svm", ("primal",), {"w": [0, 0]}, "lacks the member 'b'"),
    ("svm", ("dual", "alpha"), {"6": 1}, "outside 0 to 5"),
    ("svm", ("dual", "alpha"), COPRIME, "common denominator"),
]


@pytest.mark.parametrize(("name", "place", "value", "cause"), DAMAGE, ids=range(len(DAMAGE)))
def test_a_damaged_member_is_refused_by_name(name, place, value, cause, verdict):
    status, output = verdict(changed(fixture(name), place, value))
    assert status == 2
    assert cause in output
    assert output[:-1].isprintable()
    assert len(output) < 400


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:200], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: b"\x80\x81" + data, "not JSON"),
        (lambda data: b"[1]", "not a certificate"),
        (lambda data: b"[" * 100_000, "recursion"),
        (lambda data: data.replace(b'"C"', b'"C": 9, "C"'), "two members of one name"),
        (lambda data: data + b" " * recheck.MAX_BYTES, "40,000,000 bytes"),
        (lambda data: data.replace(b'"y": [', b'"y": [' + b"1," * 10**6), "1,000,000 values"),
    ],
)
def test_a_damaged_or_oversized_file_is_refused(damage, cause, verdict):
    status, output = verdict(damage((FIXTURES / "v1-svm.json").read_bytes()))
    assert status == 2
    assert cause in output


def test_too_many_kernel_values_are_refused_before_any_is_computed(verdict, monkeypatch):
    monkeypatch.delattr(recheck, "gaussian")
    document = fixture("rbf")
    for name in ("X", "y", "sample_weight"):
        document["problem"][name] *= 500
    document["primal"]["w"] = document["dual"]["alpha"] = [1] * 3000
    assert verdict(document)[1].endswith("the limit is 2,000,000,000 steps.\n")


def test_a_long_fraction_in_every_cost_is_refused_before_the_costs_are_computed(verdict):
    document = changed(fixture("one-class"), ("problem", "nu"), f"1/{10**3900}")
    for name in ("X", "sample_weight"):
        document["problem"][name] *= 3000
    assert "its costs are too long" in verdict(document)[1]


def test_any_value_of_the_wrong_type_gets_a_verdict_and_no_traceback(verdict):
    for name in ("constrained", "nu-svm"):
        document = fixture(name)
        leaves = [place for place, _ in numbers_in(document, ())]
        for place in {leaf[:k] for leaf in leaves for k in range(1, len(leaf) + 1)}:
            for value in (None, "x", [[]], {"": {}}, True):
                assert verdict(changed(document, place, value))[0] in (1, 2), (place, value)
