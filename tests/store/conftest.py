import pytest

from mpcloop.store import Store
from tests.store.samples import tank


@pytest.fixture(scope="session")
def schema():
    return tank().schema


@pytest.fixture
def store(store_url):
    with Store(store_url) as opened:
        yield opened


@pytest.fixture
def group(store, schema):
    return store.group(schema)
