"""The notebooks run, their prose is true of their results, and their stored outputs are clean."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

refresh = runpy.run_path(str(Path(__file__).parents[1] / "notebooks" / "refresh.py"))
each_notebook = pytest.mark.parametrize("path", refresh["NOTEBOOKS"], ids=lambda path: path.stem)

# What the prose says, in terms of the variables that each notebook leaves behind.
CLAIMS = {
    "1-hard-margin": [
        "np.allclose(feet @ w + b, 0) and np.allclose(np.linalg.norm(X - feet, axis=1), abs(r))",
        "np.isclose(least, 3) and np.isclose(least / length, (y * r).min())",
        "some.margin <= widest.margin * (1 + 1e-6) and 0 < (y * r).min() < widest.margin",
        "np.allclose(abs(widest.distance(X[support])), widest.margin)",
        "np.allclose(few.w, widest.w) and np.isclose(few.b, widest.b)",
    ],
    "1a-perceptron": [
        "(np.diff([k * gamma, history[1:] @ u, np.linalg.norm(history[1:], axis=1), R * k**0.5],"
        " axis=0) > -1e-6).all()",
        "(counts < bounds).all() and (np.diff(np.median(counts, axis=1)) < 0).all()",
        "0 < attained < widest.margin",
    ],
    "1b-duality": [
        "max(lowest, key=lowest.get) == 0.25 and np.isclose(lowest[0.25], 0.25)",
        "np.isclose(by_L, by_A)",
        "gram.min() < 0 < eigenvalues[2] and abs(eigenvalues[3:]).max() < 1e-12",
        "np.isclose(dual.value, 0.25) and D[second >= 0].max() <= 0.25 < D.max()",
        "list(exact.alpha) == [0.25, 0, 0.25] and list(exact.w) == [0.5, 0.5] and exact.b == -2",
    ],
    "1c-kernels": [
        "np.isclose(*means)",
        "np.allclose(lifted.decision_function(lifted.svm.X), curved.decision_function(line.X))",
        "all(abs(difference).max() < 1e-8 for difference in differences.values())",
        "list(exact.alpha) == [1 / 8] * 4 and np.allclose(features(new) @ w, new.prod(axis=1))",
        "list(answers) == [Polynomial(10), RBF(10)] and all(map(svmopt.verify, answers.values()))",
    ],
    "2-soft-margin": [
        "turns[2] > 2 * turns[1]",
        "len(zero_one.violations) < len(svmopt.verify(hinge).outliers)",
        "svmopt.verify(constrained) and constrained.value > primal.value",
    ],
    "2a-soft-margin-dual": [
        "all(np.abs(residual).max() < 1e-6 for residual in residuals.values())",
        "np.allclose(rows.alpha + rows.beta, 2) and rows.role.nunique() == 3",
        "np.allclose(rows.beta[rows.margin < 0.9], 0) and not rows.alpha[rows.margin > 1.1].any()",
        "np.allclose(path[0].alpha, path[0].svm.C) and (path[-1].alpha == 0).any()",
        "np.allclose(squared.alpha, 4 * squared.xi) and np.allclose(squared.beta, 0)",
    ],
    "2b-uniqueness": [
        "all(svmopt.verify(a) and np.allclose(a.w, [1, 0]) for a in mixtures)",
        "[svmopt.verify(a).support.tolist() for a in mixtures[::2]] == [[0, 1], [2, 3]]",
        "not svmopt.solve_exact(square).alpha_is_unique",
        "smooth.alpha_is_unique and len(set(smooth.alpha)) == 1",
        "set(one.b_interval) == {Fraction(-1, 3)} and set(many.alpha) == {0, Fraction(1, 10)}",
        "all(map(svmopt.verify, [*extremes, recovered]))",
        "np.allclose([-a.b / a.w[0] for a in extremes], [1.5, -0.5])",
        "[svmopt.verify(a).misclassified.tolist() for a in extremes] == [[3], [2]]",
    ],
    "3-backends": [
        "{len(row.report.support) for row in easy if row.report} == {40}",
        "{round(row.solution.objective, 4) for row in easy if row.report} == {26.5255}",
        "any(row.status == 'optimal' and row.report.relative_gap > 0.01 for row in hardest)",
        "all(map(svmopt.verify, rescued.values()))",
        "1e-8 < min(row.residual for row in sweep if row.solver == 'libsvm') < 1e-6",
        "sweep[14].iterations - sweep[10].iterations < 12 and sweep[14].residual < 1e-8",
        "len(study) == 32 and study.summary().false_optimal.any()",
    ],
    "4-kkt-and-proofs": [
        "svmopt.verify(primal, dual)",
        "np.isclose(svmopt.verify(shifted).gap, shifted.beta @ shifted.xi"
        " + shifted.alpha @ (svm.y * shifted.decision_function(X) - 1 + shifted.xi))",
        "svmopt.verify(shifted).failed == ('complementarity', 'relative_gap')",
        "(len(certificate.on_margin), len(certificate.outliers)) == (17, 23)",
        "len(certificate.undecided) == 0",
        "certificates[-1].w_error < certificates[0].w_error / 100",
        "(honest.returncode, inflated.returncode) == (0, 1) and 'dual' in inflated.stdout",
    ],
    "5-auditing-an-svc": [
        "good and good.changed.size == 0",
        "0.01 < raw.excess < 0.04 and raw.changed.size > 0",
        "not audits['tol=1e-6'] and audits['centred'].excess < raw.excess / 10",
        "proof.upper < raw.objective",
        "not linear and 'intercept' in linear.cause",
    ],
    "6-choosing-C": [
        "Cs[0] < result.best_C < Cs[-1]",
        "svmopt.verify(path[-1]).misclassified.size == 0",
        "accuracy['chosen'] > max(accuracy['smallest'], accuracy['largest'])",
    ],
    "7-changing-the-model": [
        "np.isclose(lasso.value, sparse.objective) and not sparse.w[3:].any()",
        "np.isclose(fair.value, fair_dual.value) and svmopt.verify(fair, fair_dual)",
        "-np.diff([a.objective for a in sweep[1:3]]) < 0.05 * multiplier",
        "-np.diff([a.objective for a in sweep[:2]]) > 0.05 * multiplier",
        "rates[0][-1] - rates[1][-1] > 0.3 > 0.1 > abs(rates[0][0] - rates[1][0])",
        "all(bool(row.report) == (row.solver == 'clarabel') for row in table)",
        "{row.status for row in table} == {'optimal'}",
    ],
    "7a-a-new-variant": [
        "sorted(v.size for v in derivation.dual.variables()) == [1, len(y), len(X_u)]",
        "svmopt.verify(problem, derivation.dual) and right and 'dual_feasibility' in wrong.failed",
        "best > 0 and accuracy[tuned] > accuracy[plain]",
    ],
    "8-relatives": [
        "all(len(svmopt.verify(a).outliers) <= 100 * nu for nu, a in by_nu.items())",
        "all(len(svmopt.verify(a).support) >= 100 * nu for nu, a in by_nu.items())",
        "np.allclose(by_C.decision_function(X), answer.decision_function(X) / answer.rho)",
        "len(proof.undecided) == 0 and flat.is_constant",
        "len(svmopt.verify(novelty).outliers) <= 10",
        "tense.predict(['climbing', 'climbed']).tolist() == ['present', 'past']",
    ],
    "9-your-own-solver": [
        "exact.alpha_is_unique and np.allclose(smo(small).alpha, np.array(exact.alpha, float))",
        "not early and np.isclose(early.to_pandas().gap_share.sum(), early.gap)",
        "max(np.array(gaps[smo])[budgets > 400]) < 1e-6 < gaps[subgradient][-1]",
        "(worst.xi > 0).all() and (worst.alpha < svm.C).all()",
        "np.ptp([line.get_ydata()[8:] for line in left.lines]) < 0.05",
        "[row.problem for row in first if not row.report] == ['contradiction', 'mixed units']",
        "[row.problem for row in first if row.error] == ['contradiction']",
        "sum(not row.report for row in second) == 3",
    ],
    "9a-marking-homework": [
        "[student for student, report in reports.items() if report] == ['A']",
        "[student for student, report in reports.items() if not report.cause] == ['A', 'K']",
        "'p=2' in reports['H'].cause and 'penalised' in reports['H'].cause",
        "'digits given' in reports['I'].cause and 'flipped' in reports['J'].cause",
        "svmopt.verify(Solution(svm.replace(C=C / len(y)), **submissions['F']))",
    ],
}


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.slow
@each_notebook
def test_it_runs_quietly_and_its_prose_is_true(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws inline
    claims = "\n".join(f"assert {claim}" for claim in CLAIMS[path.stem])
    fresh = refresh["execute"](path, claims)
    assert not [output.text for output in outputs(fresh) if output.get("name") == "stderr"]
    assert pictures(fresh) == pictures(nbformat.read(path, as_version=4))


def test_a_false_claim_fails(tmp_path):
    path = tmp_path / "sum.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("x = 1 + 1")]), path)
    with pytest.raises(CellExecutionError, match="AssertionError"):
        refresh["execute"](path, "assert x == 3")


def test_the_readme_lists_each_notebook_in_order_with_its_question():
    readme = (refresh["NOTEBOOKS"][0].parent / "README.md").read_text("utf-8")
    assert re.findall(r"\]\((\S+\.ipynb)\) \| (.+?) \|", readme) == [
        (path.name, nbformat.read(path, as_version=4).cells[0].source.splitlines()[0][2:])
        for path in refresh["NOTEBOOKS"]
    ]


@each_notebook
def test_it_is_stored_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert path.stat().st_size < 200_000
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert "quad_over_lin" not in text
        assert not re.search(r"\r|\x1b|/\w+/\w+/| at 0x", text)
    prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", prose):
        linked = path.parent / target
        assert linked.exists()
        if anchor:
            heading = "# " + anchor.replace("-", " ")
            assert heading in linked.read_text("utf-8").lower()
