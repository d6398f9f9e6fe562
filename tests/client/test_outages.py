"""A plant always gets an action, for as long as it has a plan."""

import asyncio
import inspect
import signal
import time

import numpy as np
import pytest

import mpcloop_client
from mpcloop.solver import grpc_server
from mpcloop.store import Source, Store
from mpcloop_client import InvalidInput, Unavailable, aio, backlog, connect, link
from tests.replicas import LINEAR, PATIENT, STATE, SolverProcess, replica
from tests.servers import free_port, wait_until


@pytest.fixture
def url(tmp_path):
    return str(tmp_path / "store.db")


def unique(url):
    with Store(url) as store:
        return store.group(LINEAR).steps.read(None).steps.unique().records


def test_it_plays_out_its_plan_says_so_and_resends(url):
    with replica(url) as first:
        client = connect(first.address, timeout=PATIENT)
        plant = client.plant("linear", "p", deadline=PATIENT)
        good = plant.step(STATE)
    replies = [plant.step([0.1 * k, 0], cost=k) for k in range(1, 10)]
    assert [reply.action for reply in replies] == list(good.plan[1:])
    assert {(r.status, r.fallback, r.source) for r in replies} == {("unreachable", True, "plan")}
    with pytest.raises(Unavailable, match="the plan of 'p' is used up"):
        plant.step(STATE, deadline=0.1)
    with replica(url, grpc=first.grpc), client:
        assert plant.step(STATE).status == "solved"
    records = unique(url)
    assert records["step"].tolist() == [*range(10), 11]
    assert (records["source"][1:10] == Source.FALLBACK).all()
    assert records["previous_cost"][1:10].tolist() == list(range(1, 10))
    np.testing.assert_equal(records["action"][:10], good.plan)
    np.testing.assert_equal(records["previous_action"][1:], good.plan)


def test_it_moves_to_another_replica_within_the_step(url):
    with replica(url) as spare:
        with replica(url) as first:
            nobody = f"127.0.0.1:{free_port()}"
            client = connect([first.address, nobody, spare.address], timeout=PATIENT)
            plant = client.plant("linear", "p", deadline=PATIENT)
            assert client.solve("linear", STATE).ok and not plant.step(STATE).fallback
        with client:
            assert client.solve("linear", STATE).ok and not plant.step(STATE).fallback
    assert unique(url)["step"].tolist() == [0, 1]


def test_a_late_reply_is_never_taken_for_the_next(spawn, url):
    server = SolverProcess(spawn, url).wait()
    with connect(server.address, timeout=PATIENT) as client:
        plant = client.plant("linear", "p", explore=False, deadline=PATIENT)
        good = plant.step(STATE)
        server.program.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        late = plant.step([0.9, 0.5], deadline=0.02)
        server.program.process.send_signal(signal.SIGCONT)
        assert (late.status, late.fallback, late.action) == ("late", True, good.plan[1])
        after = plant.step(STATE)
        assert after.number == 2 and after.action == pytest.approx(good.action, abs=1e-4)

        with replica(url) as spare, connect([server.address, spare.address]) as both:
            other = both.plant("linear", "q", group="other", deadline=0.5)
            other.step(STATE, deadline=PATIENT)
            server.program.process.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            assert other.step(STATE).status == "late"
            assert other.step(STATE, deadline=PATIENT).status == "solved"
            server.program.process.send_signal(signal.SIGCONT)
    assert unique(url)["previous_action"][2] == late.action


def test_an_episode_that_ends_in_an_outage_is_stored_later(url):
    with replica(url) as first:
        client = connect(first.address, timeout=PATIENT)
        plant = client.plant("linear", "p", deadline=PATIENT)
        plant.step(STATE)
    plant.end(STATE, cost=1)
    with replica(url, grpc=first.grpc), client:
        plant.step(STATE)
    assert sorted(unique(url)[["step", "end"]].tolist()) == [(0, 0), (0, 0), (1, 1)]


def test_the_backlog_is_bounded_and_what_it_loses_is_counted(url, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_STEPS", 3)
    with replica(url) as first:
        client = connect(first.address, timeout=PATIENT)
        plant = client.plant("linear", "p", deadline=PATIENT)
        for _ in range(3):
            plant.step(STATE)
    for _ in range(8):
        plant.step(STATE)
    with replica(url, grpc=first.grpc), client:
        wait_until(lambda: not plant.step(STATE).fallback, ignoring=[Unavailable])
    steps = unique(url)["step"]
    assert 5 <= steps.max() + 1 - len(steps) <= plant.dropped + 1


def test_no_server_is_a_clear_error():
    address = f"127.0.0.1:{free_port()}"
    with connect(address, timeout=0.1) as client, pytest.raises(Unavailable, match=address):
        client.describe("linear")
    with pytest.raises(ValueError, match="HOST:PORT"):
        connect(f"http://{address}")
    with pytest.raises(ValueError, match=r"token: .* line break"):
        connect(address, token="as read from a file\n")


@pytest.mark.parametrize("name", ["Client", "Plant"])
def test_asyncio_has_every_call(name):
    for method, _ in inspect.getmembers(getattr(mpcloop_client, name), inspect.isfunction):
        if not method.startswith("_"):
            assert inspect.iscoroutinefunction(getattr(getattr(aio, name), method))


def test_asyncio_plants_run_side_by_side_and_fall_back(spawn, url):
    async def episode(client, name):
        async with await client.plant("linear", name, deadline=PATIENT) as plant:
            for _ in range(5):
                assert (await plant.step(STATE)).status == "solved"
            with pytest.raises(InvalidInput):
                await plant.step([np.nan, 0])
            await plant.end(STATE)

    async def main():
        server = SolverProcess(spawn, url).wait()
        async with aio.connect(server.address, timeout=PATIENT) as client:
            await asyncio.gather(*(episode(client, f"p{i}") for i in range(10)))
            assert len(unique(url)) == 60
            assert (await client.solve_batch("linear", [STATE])).ok.all()
            plant = await client.plant("linear", "last", deadline=PATIENT)
            good = await plant.step(STATE)
            server.program.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(0.1)
            late = await plant.step(STATE, deadline=0.02)
            server.program.kill()
            gone = await plant.step(STATE)
            assert (late.status, gone.status) == ("late", "unreachable")
            assert [late.action, gone.action] == list(good.plan[1:3])
            server.launch().wait()
            assert (await plant.step(STATE)).status == "solved"
        assert len(unique(url)) == 64

    asyncio.run(main())


def test_large_steps_are_resent_in_messages_that_fit(url, monkeypatch):
    monkeypatch.setattr(grpc_server, "OPTIONS", [("grpc.max_receive_message_length", 800)])
    monkeypatch.setattr(link, "RESEND_BYTES", 400)
    with replica(url) as first:
        client = connect(first.address, timeout=PATIENT)
        plant = client.plant("linear", "p", deadline=PATIENT)
        plant.step(STATE)
    for _ in range(9):
        plant.step(STATE, cost=1)
    with replica(url, grpc=first.grpc), client:
        assert plant.step(STATE).status == "solved"
    assert unique(url)["step"].tolist() == list(range(11))
