import pytest

from runs.small_fit import write_inputs


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working directory, with small.toml and its table."""
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
