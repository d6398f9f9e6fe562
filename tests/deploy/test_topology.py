"""The Compose topology as processes: Redis, solvers, the learner and the plant behind nginx."""

import re
import sys
from pathlib import Path

import httpx
import pytest

from tests.deploy.dns import Dns
from tests.fleet import Fleet
from tests.servers import MPCLOOP, free_port, listening, require, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
TOKEN = "plant-token"


class Topology:
    """Each solver has a loopback address of its own, as it would have a container."""

    def __init__(self, spawn, folder, dns):
        self.spawn, self.folder, self.dns, self.solvers = spawn, folder, dns, {}
        self.grpc, self.http, self.redis = free_port(), free_port(), free_port()
        self.store = f"redis://:password@127.0.0.1:{self.redis}"
        self.env = {
            "MPCLOOP_FILES": str(DEPLOY / "problem.py"),
            "MPCLOOP_STORE": self.store,
            "MPCLOOP_PLANT_TOKEN": TOKEN,
            "MPCLOOP_LOG_FORMAT": "json",
        }

    def start_redis(self):
        options = ["--requirepass", "password", "--bind", "127.0.0.1", "--port", self.redis]
        self.spawn(require("redis-server"), DEPLOY / "redis.conf", *options, cwd=self.folder)

    def start_nginx(self):
        """The shipped file, with other ports and another folder for temporary files."""
        conf = (DEPLOY / "nginx.conf").read_text().replace("listen ", "listen 127.0.0.1:")
        changes = {":50051": f":{self.grpc}", ":8000": f":{self.http}", "/tmp": str(self.folder)}
        changes["127.0.0.11:53"] = f"127.0.0.1:{self.dns.port}"
        conf = re.sub("|".join(changes), lambda match: changes[match[0]], conf)
        (self.folder / "nginx.conf").write_text(conf)
        nginx = self.spawn(require("nginx"), "-c", self.folder / "nginx.conf", "-g", "daemon off;")
        nginx.wait_for(lambda: listening(self.grpc))

    def start_solvers(self, *hosts):
        for host in hosts:
            ports = ["--grpc", f"{host}:{self.grpc}", "--http", f"{host}:{self.http}"]
            self.solvers[host] = self.spawn(*MPCLOOP, "solver", *ports, env=self.env)
        for host in hosts:
            self.solvers[host].wait_for_output("HTTP  http")
            self.dns.addresses.add(host)

    def get(self, path):
        url, headers = f"http://127.0.0.1:{self.http}{path}", {"authorization": f"Bearer {TOKEN}"}
        return httpx.get(url, headers=headers, timeout=60).raise_for_status()

    def streams(self):
        """Return how many each running worker has."""
        return re.findall(r"^mpcloop_streams\S* (\d+)", self.get("/metrics").text, re.M)


@pytest.fixture
def topology(spawn, tmp_path):
    with Dns() as dns:
        yield Topology(spawn, tmp_path, dns)


def test_plants_run_and_learn_through_a_rolling_restart(topology, spawn):
    topology.start_redis()
    topology.start_nginx()
    topology.start_solvers("127.0.0.2", "127.0.0.3")
    spawn(*MPCLOOP, "learner", env=topology.env)
    address = f"127.0.0.1:{topology.grpc}"
    demo = spawn(sys.executable, DEPLOY / "plant.py", address, env=topology.env)

    with Fleet(address, plants=24, period=0.1, token=TOKEN) as fleet:
        fleet.wait(3)
        wait_until(lambda: len(streams := topology.streams()) == 2 and "0" not in streams)
        topology.start_solvers("127.0.0.4", "127.0.0.5")
        for old in ("127.0.0.2", "127.0.0.3"):
            assert topology.solvers[old].stop() == 0
            fleet.wait(3)  # with the stopped one still in DNS, as it is for a moment
            topology.dns.addresses.remove(old)
            topology.get("/readyz")
        fleet.wait(1, lambda reply: reply.theta_version > 0)
    fleet.check(topology.store)
    assert not any(reply.fallback for reply in fleet.replies)

    demo.wait_for(lambda: "demo-" in topology.get("/v1/problems/linear/plants").text)
    metrics, alerts = topology.get("/metrics").text, (DEPLOY / "alerts.yml").read_text()
    assert set(re.findall(r"mpcloop_\w+", alerts)) <= set(re.findall(r"^\w+", metrics, re.M))
