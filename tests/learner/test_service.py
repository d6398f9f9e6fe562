"""The learner as a process of its own."""

import pytest

from mpcloop import Loop
from mpcloop.examples import linear
from mpcloop.store import Store
from mpcloop_client import connect
from tests.learning.plants import Driver, true_cost
from tests.servers import MPCLOOP, free_port, wait_until


def test_linear_is_learned_through_grpc_and_redis_in_500_steps(redis, spawn):
    grpc, http = (f"127.0.0.1:{free_port()}" for _ in range(2))
    flags = "example:linear", "--store", redis.url
    solver = spawn(*MPCLOOP, "solver", *flags, "--grpc", grpc, "--http", http)
    learner = spawn(*MPCLOOP, "learner", *flags, "--seed", 0)
    solver.wait_for_output("gRPC")
    with Store(redis.url) as store, connect(grpc) as client:
        group = store.group(linear.problem.build().schema, "default")
        driver = Driver(client.plant("linear", id="test", deadline=30), linear.Plant(0))
        for steps in range(100, 501, 100):
            driver.run(100)
            # The learner owes a round until it has seen all but the last tenth.
            learner.wait_for(lambda n=steps: group.last_report().get("transitions", 0) > 0.7 * n)
        assert driver.reply.theta_version > 0
        assert learner.stop() == 0
        head = group.head()
    theta = (head.candidate or head.stable).theta
    assert true_cost(linear.problem, None, linear.Plant) > 0.8
    assert true_cost(linear.problem, theta, linear.Plant, steps=20_000, plants=1) <= 0.035


@pytest.mark.parametrize("store_url", ["redis"], indirect=True)
def test_a_second_learner_stands_by_and_then_takes_over(store_url, spawn):
    with Loop(linear.problem, store=store_url) as loop:
        driver = Driver(loop.plant(), linear.Plant(0))
        driver.run(100)
        group = loop.group()
        command = *MPCLOOP, "learner", "example:linear", "--store", store_url, "--method", "fit"
        first = spawn(*command)
        first.wait_for_output("version 1|refused")
        second = spawn(*command)
        second.wait_for_output("standing by")
        assert len(group.decisions()) == 1
        first.kill()
        loop.refresh()
        driver.run(100)
        loop.group()
        wait_until(lambda: len(group.decisions()) > 1)
        assert f":{second.process.pid}:" in group.learner()
        assert second.stop() == 0 and group.learner() is None
