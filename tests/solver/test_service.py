"""The core, through the plant interface that `Loop` uses."""

import numpy as np
import pytest

from mpcloop import InputError, Problem, ProblemError
from mpcloop.examples import linear
from mpcloop.solver import Service, quotas
from mpcloop.solver.recorder import Recorder
from mpcloop.store import End, Source, Store
from mpcloop_client import InterfaceChanged, Overloaded
from mpcloop_client.messages import ControlRequest, Step
from tests import tank
from tests.replicas import LINEAR, STATE, TANK, stored
from tests.tank import BROKEN, CALM


@pytest.fixture
def store():
    with Store("memory:") as store:
        yield store


@pytest.fixture
def service(store):
    with Service([linear.problem, tank.problem], store, seed=0) as service:
        yield service


def ask(service, memory=b"", forecast=CALM, level=0.9, **step):
    step = Step([level], forecast, **step)
    return service.step(ControlRequest("tank", "default", "p", [1.5], step, memory, explore=False))


def test_each_step_is_one_record(service, store):
    plant = service.plant("tank", "tank-1", constants={"target": 1.5})
    rows = np.column_stack([np.arange(1.0, 7), np.ones(6)])
    first = plant.step([0.1], rows)
    second = plant.step({"level": 0.2}, BROKEN, cost=7, applied=[0.4])
    plant.end([0.3], cost=8, terminal=True)
    records = stored(store, TANK)
    assert records["step"].tolist() == [0, 1, 2] and len(set(records["episode"])) == 1
    assert records["state"][:, 0].tolist() == [0.1, 0.2, 0.3]
    assert records["source"][:2].tolist() == [Source.EXPLORATION, Source.FALLBACK]
    assert records["end"].tolist() == [End.NO, End.NO, End.TERMINAL]
    np.testing.assert_equal(records["action"][:, 0], [*first.action, *second.action, np.nan])
    np.testing.assert_equal(records["previous_action"][:, 0], [np.nan, 0.4, *second.action])
    np.testing.assert_equal(records["previous_cost"], [np.nan, 7, 8])
    assert (records["constants"] == 1.5).all() and records["forecast"][:2, 0].tolist() == [1, -1]
    (whole,) = store.group(TANK).forecasts.latest(10).records
    assert whole["rows"][:, 0].tolist() == [1, 2, 3, 4, 5, 6, 6]
    assert plant.step([0.1], CALM).episode != first.episode


def test_a_caller_may_change_its_arrays_in_place(service, store):
    plant, state = service.plant("tank", "p", constants=[1.5], explore=False), np.array([0.9])
    first = plant.step(state, CALM)
    plan = first.plan.copy()
    state[:], first.action[:], first.plan[:] = 1.0, 99, 99
    assert plant.step(state, BROKEN).action == plan[1]
    service.flush()
    assert stored(store, TANK)["state"][:, 0].tolist() == [0.9, 1.0]
    assert stored(store, TANK)["previous_action"][1] == plan[0]


def test_a_refused_step_leaves_a_gap_rather_than_a_false_transition(service, store):
    plant = service.plant("linear", "p")
    plant.step(STATE)
    with pytest.raises(InputError, match=r"state: x\[1\] is nan"):
        plant.step([0, np.nan])
    assert plant.step(STATE).status == "solved"
    service.flush()
    assert stored(store, LINEAR)["step"].tolist() == [0, 2]


def test_a_seed_repeats_a_run(store):
    def run(seed):
        plant = Service([linear.problem], store, seed=seed).plant("linear", "p")
        return [plant.step(STATE).action[0] for _ in range(3)]

    assert run(1) == run(1) != run(2)


def test_memory_is_all_that_another_replica_needs(service, store):
    first = ask(service)
    other = Service([tank.problem], store)
    second = ask(other, first.memory, BROKEN)
    assert (second.episode, second.number, second.source) == (first.episode, 1, "plan")
    assert second.plan.tolist() == first.plan[1:].tolist()
    skipped = ask(service, second.memory, BROKEN, episode=first.episode, number=4)
    assert skipped.action == first.plan[4]
    beyond = ask(service, second.memory, BROKEN, episode=first.episode, number=40)
    assert (beyond.source, beyond.plan.tolist()) == ("safe", [[0.25]])


def test_damaged_memory_is_refused_or_harmless(service):
    memory, rng = ask(service).memory, np.random.default_rng(0)
    refused = 0
    for _ in range(200):
        damaged = bytearray(memory[: rng.choice([len(memory), rng.integers(1, len(memory))])])
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        try:
            assert 0 <= ask(service, bytes(damaged), BROKEN).action[0] <= 1
        except (InputError, InterfaceChanged):
            refused += 1
    assert 50 < refused < 200


def test_a_plant_is_told_when_its_inputs_would_be_misread(store):
    def served(*names, horizon=3):
        problem = Problem("pair", horizon=horizon)
        states, u = {name: problem.state(name) for name in names}, problem.action("u")
        problem.step(a=states["a"] + u, b=states["b"])
        problem.cost(all=states["a"] ** 2 + u**2)
        return Service([problem], store)

    def step(service, memory):
        return service.step(ControlRequest("pair", "default", "p", None, Step([1, 2]), memory))

    memory = step(served("a", "b"), b"").memory
    assert step(served("a", "b", horizon=2), memory).number == 1
    with pytest.raises(InterfaceChanged, match="connect it again"):
        step(served("b", "a"), memory)


def test_resent_steps_are_logged_and_never_solved(service, store):
    played = {"episode": 5, "action": [0.7], "source": "plan", "theta_version": 3}
    resent = [Step([x, 0], number=i, **played) for i, x in enumerate([1, np.nan, 3])]
    reply = service.step(ControlRequest("linear", "default", "p", resent=resent, flush=True))
    records = stored(store, LINEAR)
    assert reply.flushed and not len(reply.action)
    assert records["step"].tolist() == [0, 2] and (records["action"] == 0.7).all()
    assert (records["source"] == Source.FALLBACK).all() and (records["version"] == 3).all()


def test_groups_have_their_own_theta_and_a_candidate_only_its_share(service, store):
    group = store.group(LINEAR, "north")
    plants = [service.plant("linear", f"p{i}", group="north") for i in range(40)]
    theta = LINEAR.theta_initial * 0.9
    head = group.publish(group.head(), theta, theta, "a trial", share=0.5)
    assert plants[0].step(STATE).theta_version == 0
    service.refresh()
    versions = [plant.step(STATE).theta_version for plant in plants]
    assert versions == [head.version_for(plant.id).number for plant in plants]
    assert set(versions) == {0, 1}
    assert service.plant("linear", "p0").step(STATE).theta_version == 0


def test_pausing_learning_stops_exploration(service, store):
    plant = service.plant("linear", "p")
    assert plant.step(STATE).source == "exploration"
    store.group(LINEAR).pause()
    service.refresh()
    assert plant.step(STATE).source == "mpc"


def test_the_buffer_is_bounded_and_counts_what_it_drops(service, store):
    dropped = []
    service.recorder = service._stepper._recorder = Recorder(dropped.append, capacity=3000)
    plant = service.plant("linear", "p")
    assert all(plant.step(STATE).status == "solved" for _ in range(30))
    service.flush()
    assert 0 < len(dropped) == 30 - len(stored(store, LINEAR)) < 30


@pytest.mark.parametrize("name", ["", "x" * 129, "two\nlines"])
@pytest.mark.parametrize("field", ["id", "group"])
def test_unusable_names_are_refused(service, field, name):
    with pytest.raises(ValueError, match="printable"):
        service.plant("linear", **{"id": "p", field: name})


def test_groups_are_limited(service, monkeypatch):
    monkeypatch.setattr(quotas, "GROUPS", 2)
    service.describe("linear", "a"), service.describe("linear", "b")
    with pytest.raises(Overloaded, match="2 groups"):
        service.describe("linear", "c")


def test_problems_need_different_names(store):
    with pytest.raises(ProblemError, match="two problems are named 'linear'"):
        Service([linear.problem, linear.problem], store)
