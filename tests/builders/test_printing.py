"""What is printed is the problem that is built."""

import math
import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from cases.edits import MODELS, data
from cases.problems import blobs
from cases.reading import Reader, plain, reread, sections
from cases.statements import SHAPES
from scipy import sparse

from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Polynomial,
    Precomputed,
    build_dual,
    build_perceptron,
    build_primal,
    build_zero_one,
)
from svmopt.builders.printing.expressions import Writer

X, y = blobs(10, 3)
t, s = X[:, 0] + y + 3, np.resize([1, 2, 0, 0.5, 1], 10)
both = pytest.mark.parametrize("build", [build_primal, build_dual])

STATEMENTS = {
    "plain": SVM(X, y, C=2),
    "C=0": SVM(X, y, C=0, p=2),
    "p=2": SVM(X, y, C=2, p=2, sample_weight=s),
    "p=1.5": SVM(X, y, C=2, p=1.5, sample_weight=s),
    "hard": SVM(X + y[:, None], y, C=math.inf, sample_weight=s),
    "elastic net": SVM(X, y, penalty=ElasticNet(0.5, 2), intercept=False),
    "L1": SVM(X, y, penalty=ElasticNet(0.5, 0), sample_weight=s),
    "nu": NuSVM(X, y, nu=0.7),
    "one class": OneClassSVM(X + 2, nu=0.3, sample_weight=s),
    "regression": SVR(X, t, C=2, epsilon=0.25, p=3),
    "regression by nu": SVR(X, t, C=2, nu=0.4, sample_weight=s),
}


def assert_same_optimum(problem, **given):
    svm = problem.svm
    given = {"y_i": getattr(svm, "y", y), "s_i": getattr(svm, "sample_weight", s)} | given
    printed = reread(problem, svm.X, **given).solve(cp.CLARABEL)
    assert printed == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-5, abs=1e-7)


@both
@pytest.mark.parametrize("name", STATEMENTS)
def test_the_printed_problem_has_the_optimum_of_the_built_one(name, build):
    assert_same_optimum(build(STATEMENTS[name]))


@pytest.mark.parametrize("kernel", [RBF(0.5), Polynomial(2, 0.5, 3)])
def test_so_it_has_with_a_kernel(kernel):
    assert_same_optimum(build_dual(NuSVM(X, y, kernel=kernel)))


@both
@pytest.mark.parametrize("name", ["nu", "regression, p=2", "nu regression"])
def test_so_it_has_for_a_statement_that_gives_only_its_form(name, build):
    make, options = SHAPES[name]
    svm, _ = make(X, y, None, **options)
    given = {"y_i": svm.y[:10], "h_i": svm.h[:10], "hstar_i": svm.h[-10:]}
    assert_same_optimum(build(svm), e_i=svm.e[:10, 0], u_i=svm.e[:10, -1], **given)


def test_so_it_has_with_added_constraints_and_their_multipliers():
    primal = build_primal(X, y)
    edited = primal.subject_to(primal.w[0] + primal.b >= 2, cp.sum(primal.w) == 0.5)
    assert_same_optimum(edited.plus(cp.norm1(primal.w - 1) / 3))
    stacked = cp.Variable(2)
    rows = {"G": np.array([[1, 0, 0], [-1, -1, -1]]), "g": np.array([1, 0]), "r": np.r_[2, -0.5]}
    assert_same_optimum(build_dual(edited), Lambda=stacked, Lambda0=stacked[0], **rows)
    assert sections(build_dual(edited))["subject to"][-2:] == ["lambda0 >= 0", "lambda1 free"]


@both
def test_the_present_value_of_C_is_printed(build):
    problem = build(SVR(X, t, nu=0.4))
    problem.solve()
    assert str(problem).splitlines()[0].endswith("optimal")
    problem.C.value = 0.125
    assert "changed since it was solved" in str(problem)
    assert "C = 0.125" in problem.to_latex()
    assert_same_optimum(problem)
    for value in (None, math.inf):
        problem.C.value = value
        assert f"cannot be solved with C.value = {value}" in repr(problem)


def test_the_latex_of_the_soft_margin_dual():
    assert build_dual(X, y).to_latex().splitlines()[1:4] == [
        r"&\text{maximize} &&\sum_{i} \alpha_{i} - \frac{1}{2}\,\sum_{ij} "
        r"\alpha_{i}\,\alpha_{j}\,y_{i}\,y_{j}\,x_{i}^\top x_{j} \\",
        r"&\text{subject to} &&\sum_{i} y_{i}\,\alpha_{i} = 0 \\",
        r"& &&0 \le \alpha_{i} \le C \qquad \text{for all }i \\",
    ]


def test_what_has_no_formula_is_said():
    assert "k(x_i, x_j) = X_ij" in str(build_dual(X @ X.T, y, kernel=Precomputed()))
    assert "y_i = 1 for class 'b' and -1 for 'a'" in str(build_primal(X, np.where(y > 0, "b", "a")))
    assert "xi_i = 0   if s_i = inf" in str(build_primal(SHAPES["some hard"][0](X, y, None)[0]))
    primal = build_primal(X, y)
    assert "= 0   if r_j = -inf" in str(build_dual(primal.subject_to(primal.w <= np.inf)))


def test_the_reference_models():
    assert sections(build_perceptron(X, y))["subject to"] == ["y_i (w'x_i + b) >= 1   for all i"]
    problem = build_zero_one(X, y, bound=5)
    assert sections(problem)["subject to"] == [
        "y_i (w'x_i + b) >= 1 - M_i z_i   for all i",
        "z_i in {0, 1}   for all i",
        "||w||_inf <= B",
        "|b| <= B",
    ]
    formula, B = (re.search(f"{name} = ([^;\n]*)", str(problem))[1] for name in ("M_i", "B"))
    (M,) = (constant for constant in problem.constants() if constant.name() == "M")
    assert [Reader(x_i=x, B=float(B)).read(formula).value for x in X] == pytest.approx(M.value)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_conic_dual_has_the_value_that_is_printed(sign):
    x = cp.Variable(3)
    goal = sign * (cp.sum_squares(x) + x[0] + 3)
    goal = cp.Minimize(goal) if sign > 0 else cp.Maximize(goal)
    dual = build_dual(cp.Problem(goal, [cp.sum(x) == 4, x >= 1]))
    value, form, printed = dual.solve(), dual._primal.compiled.form, sections(dual)
    u = -np.linalg.solve(form.P.toarray(), form.A.T @ dual.z.value + form.q)
    text = printed["maximize" if sign > 0 else "minimize"][0].replace("u'P u", "u'(P u)")
    reader = Reader(d=3, b=form.b, z=dual.z.value, u=u, P=form.P.toarray())
    assert reader.read(text) == pytest.approx(value)
    assert printed["subject to"] == ["P u + A'z + q = 0", "z in K*"]
    assert "K = {0} x R+^3" in str(dual)
    assert "d = 3" in str(dual)


@pytest.mark.parametrize(
    ("name", "cone"),
    [("ball", "SOC(7)"), ("nuclear", "PSD(5)"), ("exponential", "EXP^40"), ("mean", "POW(4)")],
)
def test_the_conic_dual_lists_its_cones(name, cone):
    assert cone in str(build_dual(MODELS[name](*data(), 1)))


def random_expression(rng, leaves, depth, rank):
    """Return a scalar (rank 0) or a vector (rank 1) of any curvature."""
    if not depth:
        return leaves[rank][rng.integers(len(leaves[rank]))]

    def part(rank=rank):
        return random_expression(rng, leaves, rng.integers(depth // 2, depth), rank)

    choices = [
        lambda: part() + part(),
        lambda: part() - part(),
        lambda: part(0) - part(),
        lambda: -part(),
        lambda: cp.multiply(part(), part()),
        lambda: cp.multiply(part(), part(0)),
        lambda: part() / (part() ** 2 + 1),
        lambda: part() / -2,
        lambda: part() ** 2,
        lambda: leaves[2] @ part() if rank else part(1) @ part(1),
        lambda: part() @ leaves[2] if rank else part(1)[1],
        lambda: cp.pos(part()) if rank else cp.sum(part(1)),
    ]
    return choices[rng.integers(len(choices))]()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_parentheses_keep_the_value_in_both_notations():
    rng = np.random.default_rng(0)
    shapes = {"a": (), "c": (), "u": (3,), "v": (3,), "M": (3, 3)}
    named = {k: cp.Variable(shapes[k], name=k, value=rng.normal(size=shapes[k])) for k in shapes}
    a, c, u, v, M = named.values()
    leaves, reader = (
        [[a, c, cp.Constant(2), cp.Constant(-3)], [u, v], M],
        Reader(ones=np.ones(3), **named),
    )
    for k in range(120):
        expression = random_expression(rng, leaves, 3, k % 2)
        formula = Writer({}, ()).formula(expression)
        for text in (formula.text, plain(formula.latex)):
            found = reader.read(text)
            assert getattr(found, "value", found) == pytest.approx(expression.value), text


u, M, r = cp.Variable(3, name="u"), cp.Variable((3, 3), name="M"), cp.Variable(name="r")
NOTATION = {
    "||u||^2": cp.sum_squares(u),
    "||u||_3 + ||u||_inf": cp.norm(u, 3) + cp.norm_inf(u),
    "||vec(M)||_1 + ||M||_*": cp.norm1(M) + cp.normNuc(M),
    "norm1(M, 0)": cp.norm1(M, axis=0),
    "(u - 1)'A1 (u - 1)": cp.quad_form(u - 1, cp.psd_wrap(np.eye(3))),
    "sqrt(r) + r^(-1)": cp.sqrt(r) + cp.inv_pos(r),
    "log(1 + exp(-r)) - log(1 + r)": cp.logistic(-r) - cp.log1p(r),
    "sum(u .* u)": cp.vdot(u, u),
    "[1, 2 - 3 j]": cp.Constant([1, 2 - 3j]),
    "indicator": cp.transforms.indicator([]),
    "huber(u, 2)": cp.huber(u, 2),
    "sum_largest(u, 2)": cp.sum_largest(u, 2),
    "sum(Promote(r, (3,)))": cp.sum(cp.promote(r, (3,))),
    "u[::-1] + M[0, :]": u[::-1] + M[0, :],
    "u[[0, 2]]": u[np.array([True, False, True])],
    "[1, 2, 3]'u": np.array([1, 2, 3]) @ u,
    "A1 u + A1 M u": (A := cp.Constant(sparse.eye_array(3))) @ u + A @ (M @ u),
    "M' >> 0": M.T >> 0,
    "u >= 0": u >= 0,
    "||u|| <= r": cp.SOC(r, u),
    "||M|| <= u   for each row": cp.SOC(u, M, axis=1),
    "(r, 1, u[0]) in K_exp": cp.ExpCone(r, cp.Constant(1), u[0]),
    "(r, r, r) in K_pow(0.25)": cp.PowCone3D(r, r, r, 0.25),
    "FiniteSet(r, [1, 2])": cp.FiniteSet(r, [1, 2]),
}


@pytest.mark.parametrize("text", NOTATION)
def test_notation(text):
    assert Writer({}, ()).formula(NOTATION[text]).text == text


def test_the_primals_own_expressions_keep_their_symbols():
    tube, ball = build_primal(SVR(X, t, nu=0.5)), build_primal(OneClassSVM(X))
    assert "xi + xi* - b <= C epsilon" in str(
        tube.subject_to(tube.xi - tube.b <= tube.C * tube.epsilon)
    )
    assert "-rho <= w[0]" in str(ball.subject_to(ball.b <= ball.w[0]))


def test_a_users_leaves_are_told_apart_and_defined():
    primal = build_primal(X, y)
    w, C = cp.Variable(3, name="w", bounds=[0, 1]), cp.Parameter(name="C", value=7)
    limit, z = cp.Parameter(name="limit"), cp.Variable(name="z", boolean=True)
    text = str(primal.subject_to(primal.w + w <= C * z + limit))
    parts = ["w + w#2 <= C#2 z + limit", "0 <= w#2 <= 1", "C#2 = 7", "limit has no value"]
    assert [part for part in [*parts, "z in R, boolean"] if part not in text] == []


@pytest.mark.parametrize(
    "name", ["$x$", r"\href{a}", "5%_}{", "<script>", "\x1b[2J\n\u202e", "^~#&", r"\end{aligned}"]
)
def test_names_stay_text(name):
    def kernel(A, B):
        return A @ B.T

    kernel.__name__, labels = name, np.where(y > 0, name, "")
    primal, x = build_primal(X, labels), cp.Variable(name=name)
    edited = primal.subject_to((x <= cp.Parameter(name=name, value=1)).set_label(name))
    for problem in (edited, build_dual(X, labels, kernel=kernel)):
        assert all(line.isprintable() for line in str(problem).split("\n"))
        latex = re.sub(r"\\[#$%&_{}\\]", "", problem._repr_latex_())
        assert (latex.count("$"), latex.count(r"\end")) == (2, 2)
        assert latex.count("{") == latex.count("}")
        assert latex.count("&") == 3 * (len(str(problem).split("\n")) - 1)
        assert not re.search(r"[%#~\x1b\u202e]|<\w|\\href", latex)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_size_is_bounded():
    primal = build_primal(X, y)
    w, deep, shared = primal.w, primal.b, primal.b
    for _ in range(60):
        deep = cp.abs(deep) + 1
    for _ in range(10):
        shared = cp.maximum(shared, shared)
    wide = cp.sum(cp.hstack([cp.Variable() for _ in range(200)]))
    many = [np.ones((1000, 3)) @ w <= k for k in range(100)]
    problem = primal.subject_to(deep <= 1, shared <= 1, *many).plus(wide)
    assert "... (90 more)" in str(problem)
    assert len(str(problem)) < 3000
    assert len(problem.to_latex()) < 8000
    assert len(str(build_dual(primal.subject_to(*many[:30])))) < 1000


def test_a_long_sum_breaks_into_lines_as_its_terms_would():
    one_by_one = primal = build_primal(X, y)
    terms = [cp.square(primal.b - k / 7) for k in range(1, 7)]
    for term in terms:
        one_by_one = one_by_one.plus(term)
    at_once = primal.plus(sum(terms))
    assert str(at_once) == str(one_by_one)
    assert max(map(len, str(at_once).splitlines())) < 100


def test_the_sign_of_the_negative_class_is_no_subtraction():
    assert r" and }{-1}\text{ for " in build_primal(X, y > 0).to_latex()


@pytest.mark.parametrize("page", ["guide.md", "editing.md"])
def test_the_docs_show_what_is_printed(page):
    primal, t = build_primal(*blobs(60, 4)), cp.Variable(name="t")
    scores = (cp.abs(primal.svm.X @ primal.w) <= 5).set_label("scores")
    problems = {
        "guide.md": build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10),
        "editing.md": primal.plus(2 * t).subject_to(
            cp.norm(primal.w[:2]) <= t, primal.xi <= 3, scores
        ),
    }
    assert str(problems[page]) in (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
