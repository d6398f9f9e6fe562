import json
import socket
import threading

import httpx
import numpy as np
import pytest

from mpcloop import Solver
from mpcloop.examples import linear
from mpcloop.solver import quotas
from mpcloop.store import End
from tests.replicas import LINEAR, PATIENT, STATE, TANK, replica, stored
from tests.servers import listening, wait_until
from tests.tank import BROKEN, CALM

SOLVE, STEP = "/v1/problems/linear/solve", "/v1/problems/linear/step"
TANK_STEP = {"plant": "p", "state": [1.0], "forecast": CALM, "constants": [1.5]}


def test_solve_is_the_solver(http):
    answer = http.post(SOLVE, json={"state": {"x": STATE}, "gradients": True}).json()
    local = Solver(linear.problem).solve(STATE, gradients=True)
    for name in ("action", "value", "states", "actions", "daction_dtheta", "dvalue_dstate"):
        np.testing.assert_allclose(answer[name], getattr(local, name), atol=1e-9)
    assert (answer["ok"], answer["status"], answer["theta_version"]) == (True, "solved", 0)
    assert answer["named_action"] == {"u": answer["action"][0]}


def test_a_failed_solve_is_still_json(http):
    body = {"state": [1.0], "forecast": BROKEN, "constants": [1.5], "gradients": True}
    response = http.post("/v1/problems/tank/solve", json=body)
    answer = json.loads(response.text, parse_constant=pytest.fail)
    assert (answer["ok"], answer["fallback"], answer["action"]) == (False, True, [0.25])
    assert answer["value"] is None


@pytest.mark.parametrize("in_query", [False, True])
def test_an_episode_only_needs_its_memory_sent_back(server, http, group, in_query):
    def step(**body):
        where = {"params": {"group": group}} if in_query else {}
        body |= {"plant": "<b>é</b>", "state": STATE} | ({} if in_query else {"group": group})
        return http.post(STEP, json=body | {"deadline": PATIENT}, **where).json()

    first = step()
    second = step(memory=first["memory"], cost=2)
    assert step(memory=second["memory"], cost=3, end="truncated", flush=True)["flushed"]
    records = stored(server.store, LINEAR, group)
    assert records["step"].tolist() == [0, 1, 2] and set(records["episode"]) == {first["episode"]}
    assert records["previous_action"][1:].tolist() == [first["action"], second["action"]]
    assert records["end"][2] == End.TRUNCATED and second["plan"][0] == second["action"]


@pytest.mark.parametrize(
    "bad",
    [
        {"state": [float("nan")]},
        {"state": [1, 2]},
        {"state": {"levle": 1}},
        {"state": "1"},
        {"state": [None]},
        {"state": [10**400]},
        {"forecast": [[1, 1], [1]]},
        {"constants": None},
        {"cost": float("inf")},
        {"cost": "cheap"},
        {"costs": 1},
        {"memory": "not base64"},
        {"memory": "AAAA"},
        {"plant": ""},
        {"deadline": 0},
        {"end": "now"},
    ],
    ids=lambda bad: f"{bad!r:.30}",
)
def test_a_bad_step_is_named_stores_nothing_and_harms_nothing(server, http, group, bad):
    good = TANK_STEP | {"group": group, "flush": True, "deadline": PATIENT}
    refusal = http.post("/v1/problems/tank/step", content=json.dumps(good | bad))
    assert (refusal.status_code, refusal.json()["field"]) == (422, next(iter(bad)))
    assert http.post("/v1/problems/tank/step", json=good).json()["status"] == "solved"
    assert len(stored(server.store, TANK, group)) == 1


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000])
@pytest.mark.parametrize("path", [SOLVE, STEP])
def test_a_body_that_is_no_json_object(http, path, body):
    response = http.post(path, content=body)
    assert (response.status_code, response.json()["field"]) == (422, "body")


def test_an_unknown_problem(http):
    response = http.post("/v1/problems/liner/step", json={})
    assert response.status_code == 404 and "linear" in response.json()["detail"]


def test_large_bodies_are_refused(http):
    large = b" " * (quotas.HTTP_BODY_BYTES + 1)
    assert http.post(STEP, content=large).status_code == 413
    assert http.post(STEP, content=iter([large])).status_code == 413


def test_probes_and_docs(http):
    assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3
    assert "https://" not in http.get("/docs").text
    assert "/v1/problems/{name}/step" in http.get("/openapi.json").json()["paths"]


def test_an_operators_theta_must_be_solvable_and_is_then_served(http, group):
    body, path = TANK_STEP | {"group": group, "flush": True}, "/v1/problems/tank/"
    assert http.post(path + "step", json=body | {"deadline": PATIENT}).json()["flushed"]
    refusal = http.put(path + "theta", params={"group": group}, json={"theta": {"weight": -1}})
    assert refusal.status_code == 422 and "fails" in refusal.json()["detail"]
    assert http.put(path + "theta", params={"group": group}, json={"theta": {"gain": 2}}).is_success
    wait_until(lambda: http.post(path + "step", json=body).json()["theta_version"] == 1)


def test_steps_on_one_connection_are_answered_in_order_whichever_way_they_go(server, group):
    def request(number, **extra):
        body = {"plant": "p", "group": group, "state": STATE, "episode": 7, "number": number}
        data = json.dumps(body | {"deadline": PATIENT} | extra).encode()
        head = f"POST {STEP} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        return head.encode() + data

    def answer():
        status, length = replies.readline().split()[1], 0
        while (line := replies.readline()) != b"\r\n":
            length = int(line[15:]) if line.startswith(b"content-length:") else length
        return int(status), json.loads(replies.read(length)).get("number")

    with socket.create_connection(server.http, PATIENT) as connection:
        replies = connection.makefile("rb")
        for first in (0, 10):  # the group is new only the first time
            mixed = [{}, {"flush": True}, {}, {"state": [1]}, {}, {}]
            connection.sendall(b"".join(request(first + k, **e) for k, e in enumerate(mixed)))
            expected = [(422, None) if k == 3 else (200, first + k) for k in range(6)]
            assert [answer() for _ in mixed] == expected
        for byte in request(20):
            connection.sendall(bytes([byte]))
        assert answer() == (200, 20)
    wait_until(lambda: len(stored(server.store, LINEAR, group)) == 11)
    assert stored(server.store, LINEAR, group)["step"].tolist()[5:] == [10, 11, 12, 14, 15, 20]


def test_a_step_that_is_on_its_way_when_the_replica_stops_is_answered():
    body = json.dumps({"plant": "p", "state": STATE, "deadline": PATIENT}).encode()
    head = f"POST {STEP} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with replica() as server:
        connection = socket.create_connection(server.http, PATIENT)
        connection.sendall(head.encode() + body[:5])
        httpx.get(server.url + "/healthz", trust_env=False)  # so the first part has been read

        def finish():
            wait_until(lambda: not listening(server.http.port))
            connection.sendall(body[5:])

        threading.Thread(target=finish).start()
    with connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
