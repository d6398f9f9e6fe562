"""Follow the Dockerfile's steps for the solver in a clean folder, and control a plant with it.

python -m tests.deploy.install_steps [PYTHON]

This needs a package index and a few minutes, so pytest does not collect it. The base image's Python
is replaced by PYTHON. Run as root, it serves as the image's user, who can write only to its /tmp
and must be able to run PYTHON.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mpcloop_client import connect
from tests.servers import Program, free_port

REPOSITORY = Path(__file__).parents[2]


def instructions(target, root):
    """Return a stage's instructions after those of its base, with its paths moved under `root`."""
    text = (REPOSITORY / "deploy/Dockerfile").read_text().replace("\\\n", " ")
    text = re.sub("/opt|/tmp", lambda path: f"{root}{path[0]}", text)
    stages = {}
    for word, rest in re.findall(r"^([A-Z]+) (.*)", text, re.M):
        if word == "FROM":
            base, name = rest.split(" AS ")
            stages[name] = list(stages.get(base, []))
        else:
            stages[name].append((word, rest))
    return stages[target]


def build(root, python):
    for word, rest in instructions("build", root):
        if word == "WORKDIR":
            (folder := Path(rest)).mkdir(parents=True)
        elif word == "COPY":
            *sources, target = rest.split()
            for source in (REPOSITORY / name for name in sources):
                copy = shutil.copytree if source.is_dir() else shutil.copy
                copy(source, folder / target)
        else:
            command = re.sub(r"^python\b", python, rest)
            subprocess.run(command, shell=True, check=True, cwd=folder)
    shutil.rmtree(folder)  # only the environment reaches the image


def serve(root):
    steps = instructions("solver", root)
    last = dict(steps)
    words = (word for kind, rest in steps if kind == "ENV" for word in shlex.split(rest))
    env = dict(os.path.expandvars(word).split("=", 1) for word in words)
    grpc, http = (f"127.0.0.1:{free_port()}" for _ in range(2))
    env |= {"MPCLOOP_GRPC": grpc, "MPCLOOP_HTTP": http, "MPCLOOP_FILES": "example:linear"}
    user, group = map(int, last["USER"].split(":"))
    options = {"user": user, "group": group, "extra_groups": []} if os.getuid() == 0 else {}
    argv = json.loads(last["ENTRYPOINT"]) + json.loads(last["CMD"])
    solver = Program(argv, root / "solver.log", env, cwd=root, **options)
    try:
        solver.wait_for_output("HTTP  http", timeout=600)
        check = last["HEALTHCHECK"].partition("CMD")[2].replace("127.0.0.1:8000", http)
        subprocess.run(json.loads(check), check=True, env=env)
        with connect(grpc) as client:
            assert (
                client.plant("linear", id="check", deadline=30).step([0.3, 0.1]).status == "solved"
            )
        assert solver.stop() == 0
    finally:
        solver.kill()
    assert not list(root.glob("opt/venv/lib/*/site-packages/torch"))


def main(python):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        root.chmod(0o755)
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        build(root, python)
        serve(root)
        size = sum(file.stat().st_size for file in (root / "opt").rglob("*") if file.is_file())
    print(f"The solver's environment takes {size / 1e6:.0f} MB, has no torch, and serves.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else sys.executable)
