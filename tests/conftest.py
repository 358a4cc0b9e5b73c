import pytest


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Work in an empty folder, so that no word of a path can pass for the cause of a refusal."""
    monkeypatch.setenv("PYTHONUTF8", "1")
    monkeypatch.chdir(tmp_path)
