"""The pipes drive grpcio by hand, so they must clean up and wake up by themselves."""

import asyncio
import math
import queue
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mpcloop.solver import grpc_server
from mpcloop_client import Overloaded, Unavailable, aio, connect
from mpcloop_client.pipes.alarm import Alarm
from tests.replicas import PATIENT, STATE, SolverProcess, replica
from tests.servers import free_port, wait_until

INTERRUPTED = """
import signal, sys, time
import psutil
from mpcloop_client import connect

with connect(sys.argv[1], timeout=30) as client:
    plant = client.plant("linear", "p", deadline=30)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for k in range(40):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.002 + k * 1e-5)
            while True:
                plant.step([0.9, 0.5])
        except KeyboardInterrupt:
            reply = plant.step([0.3, 0.1], trajectories=True)
            assert reply.status == "solved" and list(reply.states[0]) == [0.3, 0.1], reply
print("still in control")
while psutil.Process().net_connections():
    time.sleep(0.05)
"""

FORKED = """
import multiprocessing, sys
from mpcloop_client import connect

def work(k):
    with client.plant("linear", f"child {k}", deadline=30) as plant:
        reply = plant.step([0.1 * k, 0], trajectories=True)
    return reply.states[0, 0], client.solve("linear", [0.1 * k, 0]).states[0, 0]

with connect(sys.argv[1], timeout=30) as client:
    plant = client.plant("linear", "parent", deadline=30)
    assert plant.step([0.3, 0.1]).status == client.solve("linear", [0.3, 0.1]).status == "solved"
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(work, range(4)) == [(0.1 * k, 0.1 * k) for k in range(4)]
    assert plant.step([0.3, 0.1]).status == "solved"
"""

CLOSED_BY_A_HANDLER = """
import os, signal, sys, time
from mpcloop_client import connect

client = connect(sys.argv[1], timeout=30)
plant = client.plant("linear", "p", deadline=30)
signal.signal(signal.SIGALRM, lambda *_: (client.close(), sys.exit(7)))
os.kill(int(sys.argv[2]), signal.SIGSTOP)
time.sleep(0.1)
signal.setitimer(signal.ITIMER_REAL, 0.1)
plant.step([0.3, 0.1])
"""


def test_an_alarm_rings_for_the_last_time_set_and_never_early():
    rings, rng = queue.SimpleQueue(), random.Random(0)
    alarm = Alarm(lambda: rings.put(time.monotonic()))
    for _ in range(100):
        alarm.set(time.monotonic() + rng.choice([1e3, 1e12, math.inf]))
        due = time.monotonic() + rng.uniform(-0.001, 0.002)
        alarm.set(due)
        while rings.get(timeout=PATIENT) < due:  # the last round's may have rung twice
            pass
    alarm.set(time.monotonic() + 1e3)
    quiet_from = time.monotonic() + 0.05
    time.sleep(0.2)
    alarm.close()
    assert all(rings.get() < quiet_from for _ in range(rings.qsize()))


def test_closed_plants_leave_no_threads_or_sockets():
    def held():
        alarms = sum(thread.name == "alarm" for thread in threading.enumerate())
        return alarms, psutil.Process().num_fds()

    with replica() as server, connect(server.address, timeout=PATIENT) as client:
        client.plant("linear", "first").close()
        before = held()
        for k in range(30):
            with client.plant("linear", f"p{k}", deadline=PATIENT) as plant:
                plant.step(STATE)
        wait_until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
        wait_until(lambda: server.service.meter.report().gauges["streams"] == 0)


def test_after_ctrl_c_in_a_step_the_next_gets_its_own_reply_and_no_socket_stays(spawn, monkeypatch):
    monkeypatch.setattr(grpc_server, "IDLE_MS", 500)
    with replica() as server:
        program = spawn(sys.executable, "-c", INTERRUPTED, server.address)
        assert program.process.wait(4 * PATIENT) == 0, program.output
        assert "still in control" in program.output


def test_a_signals_handler_may_close_a_plant_that_waits(spawn, tmp_path):
    server = SolverProcess(spawn, tmp_path / "store.db").wait()
    pid = server.program.process.pid
    program = spawn(sys.executable, "-c", CLOSED_BY_A_HANDLER, server.address, pid)
    assert program.process.wait(4 * PATIENT) == 7, program.output


def test_another_thread_may_close_a_plant_that_waits(spawn, tmp_path):
    server = SolverProcess(spawn, tmp_path / "store.db").wait()
    plant = connect(server.address, timeout=PATIENT).plant("linear", "p", deadline=PATIENT)
    server.program.process.send_signal(signal.SIGSTOP)
    time.sleep(0.1)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(plant.step, STATE)
        time.sleep(0.1)
        plant.close()
        with pytest.raises(ValueError, match="is closed"):
            waiting.result(PATIENT / 2)
    server.program.process.send_signal(signal.SIGCONT)


def test_forked_children_may_use_the_client_and_leave_the_parents_plant_alone(spawn):
    with replica() as server:
        program = spawn(sys.executable, "-c", FORKED, server.address)
        assert program.process.wait(4 * PATIENT) == 0, program.output


def test_asyncio_steps_that_are_late_cancelled_or_closed_leave_the_next_its_own_reply(
    spawn, tmp_path, caplog
):
    server = SolverProcess(spawn, tmp_path / "store.db").wait()
    process = psutil.Process(server.program.process.pid)

    def freeze():
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)

    async def own_reply(plant):
        process.resume()
        reply = await plant.step(STATE, trajectories=True)
        assert reply.status == "solved" and list(reply.states[0]) == STATE

    async def main():
        async with aio.connect(server.address, timeout=PATIENT) as client:
            plant = await client.plant("linear", "p", deadline=PATIENT)
            await own_reply(plant)
            freeze()
            for deadline in (0.02, 1e-9, 0.01):
                assert (await plant.step([0.9, 0.5], deadline=deadline)).status == "late"
            await own_reply(plant)
            freeze()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(plant.step([0.9, 0.5]), 0.02)
            await own_reply(plant)

            other = await client.plant("linear", "q", deadline=PATIENT)
            freeze()
            waiting = asyncio.create_task(other.step(STATE))
            await asyncio.sleep(0.02)
            await other.close()
            with pytest.raises(ValueError, match="is closed"):
                await asyncio.wait_for(waiting, PATIENT / 2)
            await own_reply(plant)

    asyncio.run(main())
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_asyncio_plants_are_told_why_they_cannot_connect():
    async def main(address):
        async with aio.connect(f"127.0.0.1:{free_port()}", timeout=0.1) as client:
            with pytest.raises(Unavailable):
                await client.plant("linear", "p")
        async with aio.connect(address, timeout=PATIENT) as client:
            await client.plant("linear", "p")
            with pytest.raises(Overloaded, match="limit of 1 control streams"):
                await client.plant("linear", "q")

    with replica(max_streams=1) as server:
        asyncio.run(main(server.address))
