import pytest

from cohlab.platform.corpus.reading import read_records
from cohlab.platform.corpus.settings import ReadConfig


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / "corpus" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    """Save `content` under `name`, and read it back."""

    def read(name, content, **config):
        return list(read_records(str(save(name, content)), ReadConfig(**config)))

    return read
