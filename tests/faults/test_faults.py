"""Real processes fail under load. Control goes on, and nothing that a plant sent is lost."""

import resource
import time

import httpx
import pytest

from mpcloop.store import Store
from mpcloop_client import Unavailable, connect
from tests import tank
from tests.fleet import Fleet
from tests.replicas import LINEAR, PATIENT, STATE, TANK, SolverProcess, replica, stored
from tests.servers import MPCLOOP, wait_until

OTHER_THETA = {"B": [0.08, 0.2]}


def get(server, path):
    return httpx.get(server.url + path, timeout=PATIENT, trust_env=False)


def put_theta(url):
    with Store(url) as store:
        return store.group(LINEAR).put(OTHER_THETA).stable.number


def test_a_killed_solver_loses_no_step(spawn, redis):
    one, two = SolverProcess(spawn, redis.url), SolverProcess(spawn, redis.url)
    with Fleet([one.wait().address, two.wait().address]) as fleet:
        fleet.wait()
        one.program.kill()
        fleet.wait()
        assert not any(reply.fallback for reply in fleet.replies)
        two.program.kill()
        fleet.wait(9, lambda reply: reply.status == "unreachable")
        one.launch()
        fleet.wait()
    fleet.check(redis.url)


def test_redis_dies_and_comes_back(spawn, redis):
    version = put_theta(redis.url)
    server = SolverProcess(spawn, redis.url).wait()
    with Fleet(server.address) as fleet:
        fleet.wait()
        redis.kill()
        with replica(redis.url) as newcomer, connect(newcomer.address, timeout=0.2) as client:
            assert [get(newcomer, p).status_code for p in ("/healthz", "/readyz")] == [200, 503]
            with pytest.raises(Unavailable, match="the store is down"):
                client.solve("linear", STATE)
            fleet.wait(100)
            assert get(server, "/readyz").is_success
            redis.start()
            wait_until(lambda: get(newcomer, "/readyz").is_success)
            assert client.solve("linear", STATE).theta_version == version
        assert {(r.fallback, r.theta_version) for r in fleet.replies} == {(False, version)}
        newer = wait_until(lambda: put_theta(redis.url))
        fleet.wait(5, lambda reply: reply.theta_version == newer)
    fleet.check(redis.url)


def test_a_solver_dies_with_the_steps_that_redis_missed(spawn, redis):
    server = SolverProcess(spawn, redis.url).wait()
    with Fleet(server.address, period=0.002) as fleet:
        fleet.wait()
        redis.kill()
        fleet.wait(600)
        server.program.kill()
        redis.start()
        with replica(redis.url, grpc=server.grpc):
            fleet.wait()
            fleet.stop()
    fleet.check(redis.url)


def test_an_emptied_redis_does_not_bring_back_the_initial_theta(redis):
    version = put_theta(redis.url)
    with replica(redis.url) as server, Fleet(server.address) as fleet:
        fleet.wait()
        redis.client.flushall()
        wait_until(lambda: server.store.group(LINEAR).head().stable.number == version)
        fleet.wait()
    assert {reply.theta_version for reply in fleet.replies} == {version}


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk(spawn, tmp_path):
    url = str(tmp_path / "store.db")
    server = SolverProcess(spawn, url).wait()
    pid, unlimited = server.program.process.pid, resource.RLIM_INFINITY
    with Fleet(server.address) as fleet:
        fleet.wait()
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))  # no file may be written
        fleet.wait(100, lambda reply: reply.number - reply.stored > 50)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        fleet.wait(5, lambda reply: reply.number - reply.stored < 50)
    assert not any(reply.fallback for reply in fleet.replies)
    fleet.check(url)


def test_two_learners_and_the_death_of_both(spawn, redis):
    def learner():
        return spawn(*MPCLOOP, "learner", "example:linear", "--store", redis.url)

    learners = [learner(), learner()]
    with replica(redis.url) as server, Fleet(server.address) as fleet:
        group = server.store.group(LINEAR)
        fleet.wait(1, lambda reply: reply.theta_version > 0)
        for program in learners:
            program.kill()
        holder, before = group.learner(), group.head().latest
        fleet.wait()
        learner()
        wait_until(lambda: group.learner() not in (None, holder))
        fleet.wait()
        numbers = [version.number for version in group.history()]
        assert numbers == list(range(numbers[0], -1, -1)) and numbers[0] >= before
    assert not any(reply.fallback for reply in fleet.replies)
    fleet.check(redis.url)


def test_a_stopping_solver_drains(spawn, redis):
    leaving = SolverProcess(spawn, redis.url, "--drain", "2")
    with replica(redis.url) as staying, Fleet([leaving.wait().address, staying.address]) as fleet:
        fleet.wait()
        told = time.monotonic()
        leaving.program.process.terminate()
        wait_until(lambda: get(leaving, "/readyz").status_code == 503)
        assert leaving.program.process.wait(PATIENT) == 0 and time.monotonic() - told >= 2
        fleet.wait()
    assert not any(reply.fallback for reply in fleet.replies)
    fleet.check(redis.url)


def test_an_edited_problem_keeps_what_still_applies(tmp_path, caplog):
    url, edited = str(tmp_path / "store.db"), {}
    with open(tank.__file__) as file:
        exec(file.read().replace('"weight"', '"importance"').replace("=6", "=4"), edited)
    with replica(url) as before:
        client = connect(before.address, timeout=PATIENT)
        plant = client.plant("tank", "p", constants=[1.5], deadline=PATIENT)
        plant.step([1.0], tank.CALM)
        before.store.group(TANK).put({"gain": 2, "weight": 3})
    with replica(url, [edited["problem"]], before.grpc) as after, client:
        reply = plant.step([1.1], tank.CALM)
        assert (reply.status, reply.theta_version, len(reply.plan)) == ("solved", 1, 4)
        assert client.describe("tank").theta.tolist() == [2, 1] and "weight" in caplog.text
        plant.close()
        assert set(stored(after.store, edited["problem"].build().schema)["step"]) == {0, 1}
        assert after.store.group(TANK).head().stable.theta.tolist() == [2, 3]
