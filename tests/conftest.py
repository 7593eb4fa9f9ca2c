"""What every test shares: no downloads, a cache of its own, and the real data where it is at hand."""

import os
from pathlib import Path

import pytest

REAL_DATA = Path(os.environ.get("BANDITSWEEP_DATA") or Path(__file__).parents[2] / "shared" / "data")
# All processes of a test run share their compiled code, whatever cache folder a test gives them.
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "numba"))


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BANDITSWEEP_OFFLINE", "1")
        patch.setenv("BANDITSWEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.delenv("BANDITSWEEP_DATA", raising=False)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture
def real_data(monkeypatch):
    if not (REAL_DATA / "shuttle").is_dir():
        pytest.skip("the real data sets are absent: set BANDITSWEEP_DATA to their folder")
    monkeypatch.setenv("BANDITSWEEP_DATA", str(REAL_DATA))
    return REAL_DATA
