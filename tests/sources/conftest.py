import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file, and returns its path."""

    def write(contents, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few kilobytes cross many block boundaries, and outlast the rows it is judged by."""
    monkeypatch.setattr("betahat.sources.files.text.CHUNK_BYTES", 64)
