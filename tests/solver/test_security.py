import ssl
import subprocess
import threading

import grpc
import httpx
import pytest

from mpcloop import InputError
from mpcloop.solver import grpc_server
from mpcloop.solver.settings import Address, Settings, Tokens
from mpcloop_client import Denied, Unavailable, connect
from tests.replicas import ANY_PORT, PATIENT, STATE, replica
from tests.servers import require

PLANT, OPERATOR = "plant-secret", "operator-secret"
BASE = "/v1/problems/linear/"
STEP = {"plant": "p", "state": STATE}


@pytest.fixture(scope="module")
def guarded():
    with replica(tokens=Tokens(PLANT, OPERATOR)) as running:
        yield running


def call(server, method, path, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = server.url + path
    return httpx.request(method, url, headers=headers, timeout=PATIENT, trust_env=False, **options)


@pytest.mark.parametrize("token", [None, "wrong-secret", PLANT[:-1]])
def test_nothing_but_probes_works_without_a_token(guarded, token):
    with connect(guarded.address, token, timeout=PATIENT) as client:
        for attempt in (
            lambda: client.describe("linear"),
            lambda: client.solve("linear", STATE),
            lambda: client.solve_batch("linear", [STATE]),
            lambda: client.plant("linear", "p"),
        ):
            with pytest.raises(Denied):
                attempt()
    paths = call(guarded, "GET", "/openapi.json").json()["paths"]
    assert len(paths) > 10
    for path, methods in paths.items():
        for method in methods:
            response = call(guarded, method, path.replace("{name}", "linear"), token, json=STEP)
            is_open = path in ("/", "/healthz", "/readyz")
            assert response.status_code == (200 if is_open else 401), (method, path)


def test_a_plants_token_controls_and_reads_but_changes_nothing(guarded):
    with connect(guarded.address, PLANT, timeout=PATIENT) as client:
        assert client.plant("linear", "p", deadline=PATIENT).step(STATE).status == "solved"
    assert call(guarded, "POST", BASE + "step", PLANT, json=STEP).is_success
    assert call(guarded, "GET", BASE + "theta", PLANT).is_success
    theta = {"theta": {"B": [0.1, 0.2]}}
    for path, methods in call(guarded, "GET", "/openapi.json").json()["paths"].items():
        for method in set(methods) - {"get"}:
            if not path.endswith(("/solve", "/step")):
                path = path.replace("{name}", "linear")
                assert call(guarded, method, path, PLANT, json=theta).status_code == 403
    assert call(guarded, "PUT", BASE + "theta", OPERATOR, json=theta).is_success


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
        {"Host": "page.example", "Origin": "http://page.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.example"},
        {"Host": "127.0.0.1.example:80"},
    ],
)
def test_another_web_page_cannot_drive_the_local_service(server, http, headers):
    for path in ("step", "solve", "learning/pause", "theta/rollback"):
        assert http.post(BASE + path, json=STEP, headers=headers).status_code == 403
    assert http.get(BASE + "theta", headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_its_own_page_can(http, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert http.post(BASE + "step", json=STEP, headers=headers).is_success


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_settings_allow_only_loopback_without_a_token(host):
    wide = Address(host, 1234)
    for ports in ((wide, ANY_PORT), (ANY_PORT, wide)):
        with pytest.raises(InputError, match="MPCLOOP_PLANT_TOKEN"):
            Settings(*ports)
        assert Settings(*ports, Tokens(PLANT)).exposed


@pytest.mark.parametrize(
    "tokens", [("", None), (None, "short"), ("has a space", None), 2 * [PLANT]]
)
def test_weak_tokens_are_refused(tokens):
    with pytest.raises(InputError, match="token"):
        Tokens(*tokens)


def test_tls_on_both_ports(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([require("openssl"), *command.split(), *names], check=True, capture_output=True)
    with pytest.raises(InputError, match="expected a PEM certificate"):
        Settings(ANY_PORT, ANY_PORT, tls_cert=key, tls_key=cert)
    with replica(tls_cert=cert, tls_key=key) as secure:
        with connect(secure.address, tls=cert, timeout=PATIENT) as client:
            assert client.plant("linear", "p", deadline=PATIENT).step(STATE).status == "solved"
        for untrusting in (False, True):
            client = connect(secure.address, tls=untrusting, timeout=0.1)
            with client, pytest.raises(Unavailable):
                client.describe("linear")
        trust = ssl.create_default_context(cafile=cert)
        assert call(secure, "POST", BASE + "step", json=STEP, verify=trust).is_success
        with pytest.raises(httpx.ConnectError):
            call(secure, "GET", "/healthz")


def test_idle_calls_with_no_token_keep_no_plant_out(monkeypatch):
    monkeypatch.setattr(grpc_server, "THREADS", 4)
    never = threading.Event()
    paths = ["grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]
    paths += ["grpc.health.v1.Health/Check", "mpcloop.v1.Solver/Solve"]
    with replica(tokens=Tokens(PLANT)) as server, grpc.insecure_channel(server.address) as channel:
        calls = [channel.stream_stream(f"/{path}")(iter(never.wait, True)) for path in paths * 6]
        assert calls[-1].code() == grpc.StatusCode.UNAUTHENTICATED
        with connect(server.address, PLANT, timeout=PATIENT) as client:
            assert client.plant("linear", "p", deadline=PATIENT).step(STATE).status == "solved"
        never.set()
