import pytest

from tests.fuzz import layers


@pytest.mark.parametrize(("target", "seeds"), [("interp", range(48)), ("cpp", range(49, 64, 2))])
def test_layers(target, seeds):
    assert not list(layers.failures(seeds, target))
