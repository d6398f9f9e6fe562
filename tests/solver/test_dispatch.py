import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial

import grpc
import httpx
import pytest

from mpcloop import Solver
from mpcloop.control.rollout import SEARCH_SHARE
from mpcloop.examples import heat_pumps, linear
from mpcloop.solver import dispatch, quotas
from mpcloop_client import InvalidInput, Overloaded, connect
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.messages import ControlRequest, SolveRequest
from mpcloop_client.mpcloop_pb2_grpc import SolverStub
from tests.replicas import LINEAR, PATIENT, STATE, replica, stored
from tests.servers import wait_until


def events(server):
    tally = server.service.meter.report().tallies.get("linear")
    return tally.events if tally else {}


def test_a_step_too_slow_for_the_loop_is_done_again_and_logged_once(
    server, client, group, monkeypatch
):
    monkeypatch.setitem(dispatch.QUICK_SECONDS, ControlRequest, 1e-9)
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
            url = server.url + "/v1/problems/linear/solve?group=new"
            assert httpx.post(url, json={"state": STATE}, trust_env=False).status_code == 429
            assert all(plant.step(STATE).status == "solved" for _ in range(50))
            redis.program.process.send_signal(signal.SIGCONT)
        assert events(server)["refused"] == 2


@pytest.mark.parametrize("quick_seconds", [PATIENT, 1e-9])
def test_a_solve_is_the_same_and_counts_once_on_either_thread(
    server, client, http, monkeypatch, quick_seconds
):
    monkeypatch.setitem(dispatch.QUICK_SECONDS, SolveRequest, quick_seconds)
    expected, before = Solver(linear.problem).solve(STATE), events(server).get("solves", 0)
    for _ in range(2):
        server._dispatcher._slow.clear()
        over_grpc = client.solve("linear", STATE)
        server._dispatcher._slow.clear()
        over_http = http.post("/v1/problems/linear/solve", json={"state": STATE}).json()
        assert over_grpc.status == over_http["status"] == "solved"
        assert over_grpc.action == over_http["action"] == pytest.approx(expected.action)
    wait_until(lambda: events(server).get("solves", 0) >= before + 4)
    assert events(server)["solves"] == before + 4


def test_each_invalid_call_counts_once(server, client, http, group):
    before = events(server).get("invalid", 0)
    plant = client.plant("linear", "p", group, deadline=PATIENT)
    for call in (
        plant.step,
        partial(client.solve, "linear"),
        partial(client.solve_batch, "linear"),
    ):
        with pytest.raises(InvalidInput):
            call([1, 2, 3])
    for route, body in [("solve", {"state": [1]}), ("solve", {}), ("step", {"plant": "p"})]:
        assert http.post(f"/v1/problems/linear/{route}", json=body).status_code == 422
    assert events(server)["invalid"] == before + 6


def test_a_slow_solve_whose_caller_hangs_up_harms_nothing(server, client, group, monkeypatch):
    started, release = threading.Event(), threading.Event()
    solution = server.service.solution

    def stuck(request):
        started.set()
        release.wait(PATIENT)
        return solution(request)

    request = pb.SolveRequest(problem="linear", group=group, state=pb.Array(values=STATE))
    with monkeypatch.context() as patch, grpc.insecure_channel(server.address) as channel:
        patch.setattr(server.service, "solution", stuck)
        call = SolverStub(channel).Solve.future(request)  # a new group, so it is on a thread
        assert started.wait(PATIENT)
        call.cancel()
    assert client.solve("linear", STATE).ok
    release.set()
    wait_until(lambda: server._dispatcher.solves.used == 0)
    assert client.solve("linear", STATE, group=group).ok


def test_a_quick_try_is_kept_only_if_its_rollout_had_time_to_finish(monkeypatch):
    problem, plant, deadlines = heat_pumps.build(6, 8), heat_pumps.Plant(0, 6), []
    with replica(problems=[problem]) as server:
        request = SolveRequest(problem.name, "default", plant.state, plant.forecast(8), deadline=60)
        server.service.solve(request)
        monkeypatch.setitem(dispatch.QUICK_SECONDS, SolveRequest, 10.0)
        solution = server.service.solution
        monkeypatch.setattr(
            server.service, "solution", lambda r: deadlines.append(r.deadline) or solution(r)
        )
        kept = []
        for elapsed in range(1, 20):
            monkeypatch.setattr(dispatch, "perf_counter", iter([0, elapsed / 2]).__next__)
            kept += [elapsed / 2] * bool(server._dispatcher.solve_at_once(replace(request)))
    assert 0 < max(kept) < SEARCH_SHARE * min(deadlines)
