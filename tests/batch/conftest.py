import pytest

from runs.small_fit import write_inputs


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working directory, with small.toml, a sweep over two seeds, and its table."""
    write_inputs(tmp_path, "[sweep]\nseed = [1, 2]\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path
