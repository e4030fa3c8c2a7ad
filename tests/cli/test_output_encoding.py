"""A result is printed whatever the locale's encoding."""

import io
from contextlib import redirect_stdout


def test_a_character_that_the_locale_lacks_is_escaped(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COHLAB_HOME", str(tmp_path / "née"))
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)) as stdout:
        assert cli("stored")[0] == 0
    assert rb"\xe9" in stdout.buffer.getvalue()
