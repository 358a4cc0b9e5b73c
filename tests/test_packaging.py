"""What pyproject.toml installs, on each platform."""

import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from svmopt.builders import backends

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
REQUIRED = {
    requirement.name: requirement for requirement in map(Requirement, PROJECT["dependencies"])
}
EXTRAS = PROJECT["optional-dependencies"]


def needs_ecos(system, machine, python="3.12"):
    place = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    return REQUIRED["ecos"].marker.evaluate(place)


@pytest.mark.parametrize(
    ("system", "machine"), [("darwin", "arm64"), ("linux", "aarch64"), ("win32", "ARM64")]
)
def test_installing_on_arm_needs_no_compiler(system, machine):
    assert not needs_ecos(system, machine)
    (extra,) = map(Requirement, EXTRAS["ecos"])
    assert (extra.name, extra.marker) == ("ecos", None)


@pytest.mark.parametrize(
    ("system", "machine"), [("darwin", "x86_64"), ("linux", "x86_64"), ("win32", "AMD64")]
)
def test_ecos_is_a_dependency_wherever_it_has_a_wheel(system, machine):
    found = [needs_ecos(system, machine, python) for python in ("3.11", "3.12", "3.13")]
    assert found == [True, True, False]


def test_no_test_is_skipped_for_a_package_that_should_be_installed():
    """Some tests skip a backend that is missing, which must not hide a broken installation."""
    wanted = {requirement.name for requirement in map(Requirement, EXTRAS["dev"])}
    assert "diffcp" in wanted
    assert wanted - {"svmopt"} <= {package.name.lower() for package in metadata.distributions()}
    solvers = {"clarabel", "highs", "osqp", "piqp", "scs"}
    if REQUIRED["ecos"].marker.evaluate():
        solvers.add("ecos")
    assert solvers <= set(backends.installed())
