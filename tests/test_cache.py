"""The command's cache of compiled programs."""

import pytest
from commands import finish, start


@pytest.mark.thorough
def test_a_damaged_cache_is_repaired_without_a_word(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)

    def sweep():
        words = ["model=bus", "wait=[2,5]", f"out={tmp_path}/bus.nc", "overwrite=true"]
        status, errors = finish(start("sweep", *words, XDG_CACHE_HOME=tmp_path))
        assert status == 0
        assert "Warning" not in errors
        return {path: path.stat().st_size for path in tmp_path.glob("geopool/*/*-cache")}

    entries = sweep()
    assert entries
    for path in entries:
        path.write_bytes(path.read_bytes()[:20])
    repaired = sweep()
    assert repaired
    assert min(repaired.values()) > 20
