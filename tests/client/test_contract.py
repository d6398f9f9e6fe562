"""proto/ is the whole contract: the generated code matches it, and other languages can use it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mpcloop import Solver
from mpcloop.examples import linear
from mpcloop.solver.settings import Tokens
from mpcloop_client import mpcloop_pb2
from tests.replicas import LINEAR, PATIENT, STATE, replica, stored
from tests.servers import require

ROOT = Path(__file__).parents[2]
TOKEN = "plant-secret"


def run(*argv, check=True, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stderr
    return done


@pytest.fixture(scope="module")
def server():
    with replica(tokens=Tokens(TOKEN)) as running:
        yield running


def test_the_generated_code_matches_the_proto(tmp_path):
    run(sys.executable, ROOT / "proto/generate.py", tmp_path)
    # Descriptors, since the text also holds the generator's version.
    script = "import mpcloop_pb2; print(mpcloop_pb2.DESCRIPTOR.serialized_pb.hex())"
    fresh = run(sys.executable, "-c", script, cwd=tmp_path / "mpcloop_client").stdout.strip()
    assert fresh == mpcloop_pb2.DESCRIPTOR.serialized_pb.hex(), "run proto/generate.py"


def test_the_client_needs_nothing_of_the_service(server):
    script = f"""
import sys
before = set(sys.modules)
import mpcloop_client.aio
with mpcloop_client.connect({server.address!r}, {TOKEN!r}, timeout={PATIENT}) as client:
    assert client.plant("linear", "p", deadline={PATIENT}).step({STATE}).status == "solved"
print(*{{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)
"""
    imported = set(run(sys.executable, "-c", script).stdout.split())
    assert {"grpc", "numpy", "mpcloop_client"} <= imported
    assert not imported & {"mpcloop", "casadi", "numba", "scipy", "fastapi", "pydantic"}


def test_grpcurl_needs_only_reflection(server):
    grpcurl = [require("grpcurl"), "-plaintext", "-H", f"authorization: Bearer {TOKEN}"]

    def call(method, body, **options):
        return run(*grpcurl, "-d", json.dumps(body), server.address, method, **options)

    assert "mpcloop.v1.Solver" in run(*grpcurl, server.address, "list").stdout
    assert json.loads(call("grpc.health.v1.Health/Check", {}).stdout) == {"status": "SERVING"}
    expected = Solver(linear.problem).solve(STATE).action
    body = {"problem": "linear", "state": {"named": {"x": {"values": STATE}}}}
    assert json.loads(call("mpcloop.v1.Solver/Solve", body).stdout)["action"] == pytest.approx(
        expected
    )
    body = {"problem": "linear", "plant": "p", "explore": False, "deadline": PATIENT}
    reply = call("mpcloop.v1.Solver/Control", body | {"step": {"state": {"values": STATE}}})
    assert json.loads(reply.stdout)["action"] == pytest.approx(expected)
    bad = body | {"step": {"state": {"values": [0, "NaN"]}}}
    refusal = call("mpcloop.v1.Solver/Control", bad, check=False).stderr
    assert "InvalidArgument" in refusal and "state: x[1] is nan" in refusal


def test_a_node_client_runs_an_episode(tmp_path):
    for name in ("plant.js", "package.json"):
        shutil.copy(ROOT / "clients/node" / name, tmp_path)
    flags = ["--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    run(require("npm"), "install", *flags, cwd=tmp_path)
    with replica(tokens=Tokens(TOKEN)) as server:
        argv = [require("node"), "plant.js", server.address, ROOT / "proto/mpcloop.proto"]
        output = run(*argv, cwd=tmp_path, env=os.environ | {"TOKEN": TOKEN}, timeout=60).stdout
        records = stored(server.store, LINEAR)
    steps = [json.loads(line) for line in output.splitlines()]
    assert [step["status"] for step in steps] == ["solved"] * 20
    assert records["step"].tolist() == list(range(21)) and records["end"][-1]
    assert records["action"][:20, 0].tolist() == [step["u"] for step in steps]
