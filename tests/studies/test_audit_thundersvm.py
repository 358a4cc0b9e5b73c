"""Audits of model files that the real ThunderSVM wrote."""

import pytest
from fixtures.thunder import FOLDER, MODELS, X

from svmopt import audit


def audited(name, rows=X, **changes):
    _, y, _, given = MODELS[name]
    classes = (0, 2) if name == "svc-three" else None
    return audit(FOLDER / f"{name}.model", rows, y, classes=classes, **given | changes)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "svc-loose"])
def test_a_converged_model_passes_on_its_own_data_alone(name):
    result = audited(name)
    assert (result.ok, result.changed.size) == (True, 0)
    assert "ThunderSVM" in repr(result)
    nu = MODELS[name][2].get("nu")
    if nu:
        assert result.optimum.svm.nu == pytest.approx(nu)
    with pytest.raises(ValueError, match="not the data"):
        audited(name, X * (1 + 1e-6))


def test_a_loose_model_fails_and_another_C_is_refused():
    assert "smaller -e" in audited("svc-loose").cause
    with pytest.raises(ValueError, match=r"show that C was 0\.3"):
        audited("svc", C=0.31)
