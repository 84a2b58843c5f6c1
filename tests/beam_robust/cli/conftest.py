import pytest

from tests.beam_robust.cli.command import farm, save


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """The rows of `farm.csv`, in a new working folder."""
    monkeypatch.chdir(tmp_path)
    rows = farm()
    save(rows)
    return rows
