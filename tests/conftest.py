import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for each run. Its workers share it, so that the checkers' runtimes are built once."""
    own = tmp_path_factory.getbasetemp()
    os.environ["OPC_CACHE_DIR"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


@pytest.fixture(params=["interp", "cpp"])
def target(request):
    return request.param
