"""The fixture that pytest finds once the package is installed."""

import pytest

import kernary


@pytest.fixture
def kernary_cache(tmp_path_factory: pytest.TempPathFactory) -> kernary.Cache:
    """A cache in an empty folder, so that a test does not hit on what earlier ones compiled."""
    return kernary.Cache(tmp_path_factory.mktemp("kernary"))
