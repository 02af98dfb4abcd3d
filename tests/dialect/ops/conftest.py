import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """These tests make many objects, and each full collection would walk those of JAX and SciPy too."""
    gc.freeze()
    yield
    gc.unfreeze()
