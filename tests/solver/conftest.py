import httpx
import pytest

from mpcloop_client import connect
from tests.replicas import PATIENT, replica


@pytest.fixture(scope="module")
def server():
    with replica() as running:
        yield running


@pytest.fixture
def client(server):
    with connect(server.address, timeout=PATIENT) as client:
        yield client


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, timeout=PATIENT, trust_env=False) as http:
        yield http


@pytest.fixture
def group(request):
    """A group for this test alone, since the server is shared."""
    return f"{request.node.originalname[:80]}-{id(request.node)}"
