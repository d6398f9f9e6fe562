import signal
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import grpc
import httpx
import pytest

from mpcloop.solver import dispatch, quotas
from mpcloop_client import Overloaded, connect
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.mpcloop_pb2_grpc import SolverStub
from tests.replicas import LINEAR, PATIENT, STATE, replica, stored
from tests.servers import wait_until


def test_a_step_too_slow_for_the_loop_is_done_again_and_logged_once(
    server, client, group, monkeypatch
):
    monkeypatch.setattr(dispatch, "QUICK_SECONDS", 1e-9)
    with client.plant("linear", "p", group, deadline=PATIENT) as plant:
        replies = [plant.step(STATE) for _ in range(3)]
    assert {(reply.status, reply.source) for reply in replies} == {("solved", "exploration")}
    assert stored(server.store, LINEAR, group)["action"].tolist() == [[*r.action] for r in replies]


def test_a_slow_step_is_logged_before_the_next(server, group, monkeypatch):
    add = server.service.recorder.add

    def slowly(entry):
        time.sleep(0.05 * (entry.number == 0))  # the first waits for θ, so it is on a thread
        add(entry)

    monkeypatch.setattr(server.service.recorder, "add", slowly)
    step = pb.Step(state=pb.Array(values=STATE), episode=1)
    requests = [
        pb.ControlRequest(problem="linear", group=group, plant="p", step=step) for _ in "abc"
    ]
    requests[1].step.number, requests[2].step.number, requests[2].flush = 1, 2, True
    with grpc.insecure_channel(server.address) as channel:
        assert len(list(SolverStub(channel).Control(iter(requests)))) == 3
    wait_until(lambda: len(stored(server.store, LINEAR, group)) == 3)
    assert stored(server.store, LINEAR, group)["step"].tolist() == [0, 1, 2]


def test_a_deadline_that_cannot_be_met_gives_the_safe_action(client, group):
    reply = client.plant("linear", "p", group, deadline=1e-9).step(STATE)
    assert (reply.status, reply.source, reply.action) == ("deadline", "safe", [0])


def test_a_frozen_store_stops_no_plant_and_the_overload_is_refused(redis, monkeypatch):
    monkeypatch.setattr(quotas, "SOLVES", 1)
    with replica(redis.url) as server, connect(server.address, timeout=PATIENT) as client:
        plant = client.plant("linear", "p", deadline=PATIENT)
        redis.program.process.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor(2) as threads:
            # A new group's θ must be read, so one of these holds the only slot.
            calls = [threads.submit(client.solve, "linear", STATE, group="new") for _ in "ab"]
            with pytest.raises(Overloaded, match="1 solves at once"):
                next(as_completed(calls)).result()
            url = server.url + "/v1/problems/linear/solve"
            assert httpx.post(url, json={"state": STATE}, trust_env=False).status_code == 429
            assert all(plant.step(STATE).status == "solved" for _ in range(50))
            redis.program.process.send_signal(signal.SIGCONT)
        assert server.service.meter.report().tallies["linear"].events["refused"] == 2
