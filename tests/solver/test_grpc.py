import threading

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from mpcloop import Solver
from mpcloop.examples import linear
from mpcloop.solver.served import GRADIENTS
from mpcloop_client import InvalidInput, Overloaded, UnknownProblem, connect
from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.endpoint import MAX_MESSAGE
from mpcloop_client.mpcloop_pb2_grpc import SolverStub
from tests import tank
from tests.replicas import LINEAR, PATIENT, STATE, TANK, replica, stored
from tests.servers import wait_until
from tests.tank import BROKEN, CALM

FIELDS = ("action", "value", "states", "actions", *GRADIENTS)


def assert_same(remote, local, fields=FIELDS):
    for name in fields:
        ours, theirs = getattr(remote, name), getattr(local, name)
        assert np.shape(ours) == np.shape(theirs), name
        if theirs is not None:
            np.testing.assert_allclose(ours, theirs, atol=1e-9, err_msg=name)


def health(address):
    with grpc.insecure_channel(address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)


def test_describe(client):
    found = client.describe("tank")
    assert client.problems() == ["linear", "tank"]
    assert (found.horizon, found.dt, found.theta_version) == (6, None, 0)
    assert list(found.forecasts) == ["price", "supply"] and found.theta.tolist() == [1, 1]
    assert client.describe("linear").learnables["A"] == (2, 2)
    with pytest.raises(UnknownProblem, match="there is linear, tank"):
        client.describe("tnak")


@pytest.mark.parametrize("action", [None, [0.2]])
def test_solve_is_the_solver(client, action):
    inputs = {"forecast": {"price": np.arange(1.0, 7), "supply": 1}, "constants": [1.5]}
    inputs |= {"previous_action": [0.1], "action": action, "gradients": True}
    remote = client.solve("tank", {"level": 1.2}, theta={"gain": 2}, **inputs)
    assert_same(remote, Solver(tank.problem).solve([1.2], theta=[2, 1], **inputs))
    assert remote.ok and not remote.fallback and remote.theta_version == -1


def test_a_batch_is_the_solvers_batch(client):
    states = np.random.default_rng(0).uniform(0, 0.5, (20, 2))
    remote = client.solve_batch("linear", states, gradients=True, trajectories=True)
    assert_same(remote, Solver(linear.problem).solve_batch(states, gradients=True))
    assert remote.ok.all() and remote.theta_version == 0
    assert client.solve_batch("linear", states).states is None


def test_a_step_can_return_sensitivities(client, group):
    plant = client.plant("linear", "p", group, explore=False, deadline=PATIENT)
    reply = plant.step(STATE, gradients=True, trajectories=True)
    assert_same(reply, Solver(linear.problem).solve(STATE, gradients=True))
    assert plant.step(STATE).daction_dtheta is None


def test_a_failed_solve_gives_its_status_and_a_marked_fallback(client, group):
    one = client.solve("tank", [1.0], forecast=BROKEN, constants=[1.5], gradients=True)
    assert not one.ok and one.fallback and one.action == [0.25] and np.isnan(one.value)
    forecasts = np.array([CALM, CALM, BROKEN])
    batch = client.solve_batch("tank", [1, 2.5, 1], forecast=forecasts, constants=[1.5])
    assert list(batch.status[:2]) == ["solved", "infeasible"]
    assert list(batch.fallback) == [False, True, True]
    assert batch.action[1:, 0] == pytest.approx([0, 0.25], abs=1e-4)
    reply = client.plant("tank", "p", group, [1.5], deadline=PATIENT).step([2.5], CALM)
    assert (reply.status, reply.source, reply.violated) == ("infeasible", "recovery", ["overflow"])
    assert reply.fallback and 0 <= reply.action[0] < 1e-4


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"state": [np.nan]}, "state: level is nan"),
        ({"state": [1, 2]}, "state: expected 1 number"),
        ({"state": []}, "state: expected 1 number"),
        ({"state": {"levle": 1}}, "state: unknown name 'levle'"),
        ({"state": ["1"]}, "state: expected numbers"),
        ({"state": None}, "state: is missing"),
        ({"forecast": None}, "forecast: is missing"),
        ({"forecast": np.ones((3, 2))}, "forecast: expected 1, 6 or 7 rows"),
        ({"forecast": [[1, np.inf]]}, "forecast: supply is inf"),
        ({"cost": np.nan}, "cost: is nan"),
        ({"applied": [np.nan]}, "applied: flow is nan"),
        ({"deadline": -1}, "deadline: expected a positive"),
    ],
)
def test_a_bad_step_is_named_stores_nothing_and_harms_nothing(server, client, group, bad, message):
    with client.plant("tank", "p", group, [1.5], deadline=PATIENT) as plant:
        with pytest.raises(InvalidInput, match=message) as refusal:
            plant.step(**{"state": [1.0], "forecast": CALM} | bad)
        assert refusal.value.field == next(iter(bad))
        assert plant.step([1.25], CALM).status == "solved"
    assert stored(server.store, TANK, group)["state"].tolist() == [[1.25]]


@pytest.mark.parametrize(
    ("states", "inputs", "message"),
    [
        (np.zeros((10_001, 2)), {}, "1 to 10000 rows"),
        (np.zeros((0, 2)), {}, "1 to 10000 rows"),
        (np.zeros((3, 2)), {"action": np.zeros((2, 1))}, "action: has 2 entries for 3 states"),
        ([[0, 0], [0, np.nan]], {}, r"x\[1\] is nan in row 1"),
        (np.zeros((3, 2)), {"theta": {"C": 1}}, "theta: unknown name 'C'"),
        (np.zeros((3, 2)), {"deadline": np.nan}, "deadline"),
    ],
)
def test_a_bad_batch_is_named(client, states, inputs, message):
    with pytest.raises(InvalidInput, match=message):
        client.solve_batch("linear", states, **inputs)


@pytest.mark.parametrize(
    ("state", "code"),
    [
        (pb.Array(packed=b"123"), "INVALID_ARGUMENT"),
        (pb.Array(values=[1, 2], shape=[3]), "INVALID_ARGUMENT"),
        (pb.Array(values=[1, 2], packed=bytes(16)), "INVALID_ARGUMENT"),
        (pb.Array(shape=[0, 2**24, 2**24, 2**24, 2**24]), "INVALID_ARGUMENT"),
        (None, "RESOURCE_EXHAUSTED"),
    ],
)
def test_malformed_arrays_get_their_status(server, state, code):
    request = pb.SolveRequest(problem="linear", state=state or pb.Array(packed=bytes(MAX_MESSAGE)))
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as error:
        SolverStub(channel).Solve(request)
    assert error.value.code().name == code


def test_theta_swaps_whole_and_without_a_pause(server, client, group):
    """Every action is exactly that of the version which its reply names."""
    ledger, solver = server.store.group(LINEAR, group), Solver(linear.problem)
    replies, done = [], threading.Event()

    def drive():
        plant = client.plant("linear", "p", group, explore=False, deadline=PATIENT)
        while not done.wait(0.001):
            replies.append(plant.step([0.6, 0.1]))

    (thread := threading.Thread(target=drive)).start()
    try:
        for n in range(1, 6):
            ledger.put({"A": [[1 + 0.02 * n, 0.25], [0, 1]], "B": [0.03, 0.25 + 0.1 * n]})
            wait_until(lambda n=n: replies and replies[-1].theta_version == n)
    finally:
        done.set()
        thread.join()
    versions = [reply.theta_version for reply in replies]
    assert versions == sorted(versions) and not any(reply.fallback for reply in replies)
    expected = [solver.solve([0.6, 0.1], theta=ledger.version(n).theta).action for n in range(6)]
    assert np.abs(np.diff(np.ravel(expected))).min() > 1e-3
    for reply in replies:
        assert reply.action == pytest.approx(expected[reply.theta_version], abs=1e-4)


def test_replies_say_how_far_the_store_has_got(server, client, group):
    plant = client.plant("linear", "p", group, deadline=PATIENT)
    reply = wait_until(lambda: (reply := plant.step(STATE)).stored > 2 and reply)
    assert set(range(reply.stored)) <= set(stored(server.store, LINEAR, group)["step"])


def test_a_full_replica_refuses_plants_but_stays_healthy():
    with replica(max_streams=2) as full, connect(full.address, timeout=PATIENT) as client:
        plants = [client.plant("linear", name, deadline=PATIENT) for name in "ab"]
        with pytest.raises(Overloaded, match="limit of 2 control streams"):
            client.plant("linear", "c")
        assert health(full.address) == "SERVING" and not plants[0].step(STATE).fallback
        plants[1].close()
        wait_until(lambda: client.plant("linear", "c"), ignoring=[Overloaded])
        full.drain()
        wait_until(lambda: health(full.address) == "NOT_SERVING")
        assert not plants[0].step(STATE).fallback


def test_a_second_server_cannot_share_the_port(server):
    with pytest.raises(RuntimeError, match="Failed to bind"), replica(grpc=server.grpc):
        pass


@pytest.mark.parametrize("method", ["Control", "Solve"])
def test_bytes_that_are_no_request_end_only_their_own_call(server, client, group, method):
    plant = client.plant("linear", "p", group, deadline=PATIENT)
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as refusal:
        list(channel.stream_stream(f"/mpcloop.v1.Solver/{method}")(iter([b"\xff\xff"])))
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert plant.step(STATE).status == "solved"


def test_a_fault_of_ours_ends_only_its_own_stream(server, client, group, monkeypatch):
    plant, other = (client.plant("linear", name, group, deadline=PATIENT) for name in "pq")
    plant.step(STATE)
    with monkeypatch.context() as patch:
        patch.setattr(server.service, "answer", lambda _: 1 / 0)
        assert plant.step(STATE).fallback
    assert other.step(STATE).status == "solved"


def test_it_stops_while_a_step_is_still_on_a_thread():
    started, release = threading.Event(), threading.Event()

    def stuck(_):
        started.set()
        release.wait(PATIENT)
        return answer(_)

    with replica() as server, grpc.insecure_channel(server.address) as channel:
        answer, server.service.answer = server.service.answer, stuck
        request = pb.ControlRequest(problem="linear", plant="p", flush=True)
        replies = SolverStub(channel).Control(iter([request]))
        assert started.wait(PATIENT)
        threading.Timer(1.5, release.set).start()
    with pytest.raises(grpc.RpcError):
        next(replies)
