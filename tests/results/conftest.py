import pytest

from tests.results.sweeps import everything


@pytest.fixture(scope="session")
def handmade(tmp_path_factory):
    """A sweep that allows every figure, and its results, in an awkwardly named folder. Shared."""
    return everything(tmp_path_factory.mktemp("results") / "o'dd [1]*")
