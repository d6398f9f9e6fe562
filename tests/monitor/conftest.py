"""The monitor as the solver service mounts it, on a real port, over a store that tests fill."""

import httpx
import pytest

from tests.replicas import replica
from tests.store.samples import tank


@pytest.fixture(scope="session")
def model():
    return tank()


@pytest.fixture
def served(model):
    with replica(problems=[model]) as running:
        yield running


@pytest.fixture
def group(served, model):
    return served.store.group(model.schema)


@pytest.fixture
def api(served):
    with httpx.Client(base_url=f"{served.url}/v1/problems/tank", timeout=120) as client:
        yield client
