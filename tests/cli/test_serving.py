import os
import re
import resource
import signal
import socket
import subprocess
import sys
from functools import partial

import click
import httpx
import pytest
from click.testing import CliRunner

from mpcloop.cli import COMMANDS, main
from mpcloop.cli.loading import load_problem, load_problems
from mpcloop.cli.options import Size
from mpcloop.problem import ProblemError
from mpcloop.store import Store
from mpcloop_client import connect
from tests import tank
from tests.fleet import Fleet
from tests.replicas import LINEAR, PATIENT, STATE, SolverProcess, stored
from tests.servers import MPCLOOP, wait_until
from tests.store.samples import steps


def imports_of(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(done.stdout.decode().split())


def children(program, name):
    return [int(pid) for pid in re.findall(f"started the {name}, process (\\d+)", program.output)]


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


@pytest.mark.parametrize("command", [[], ["up"], ["solver"]])
def test_help_imports_nothing_heavy(command):
    call = f"main({[*command, '--help']}, standalone_mode=False)"
    assert not imports_of(f"from mpcloop.cli import main; {call}") & {"numpy", "grpc", "fastapi"}


def test_the_solver_imports_no_learning():
    assert not imports_of("import mpcloop.cli.serving") & {"torch", "mpcloop.learning"}


@pytest.mark.parametrize("name", ["up", "solver", "learner"])
def test_every_flag_has_a_variable(name):
    assert name in COMMANDS
    for flag in main.get_command(None, name).params:
        if not getattr(flag, "hidden", False):
            assert flag.envvar == f"MPCLOOP_{flag.name.upper()}"


def test_sizes():
    sizes = [Size().convert(text, None, None) for text in ("12", "1.5 MB", "2GiB", "3k")]
    assert sizes == [12, 1_500_000, 2 * 2**30, 3000]
    with pytest.raises(click.BadParameter):
        Size().convert("a lot", None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "it must define `problem"),
        ("\nx = (", r"SyntaxError.*line 2"),
        ("import mpcloop\n\n1 / 0", "line 3: ZeroDivisionError"),
        ("import mpcloop\nproblem = mpcloop.Problem('p', 3)\nproblem.state('x')", "mine.py: "),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(ProblemError, match=message):
        load_problem(str(tmp_path / "mine.py"))


def test_a_file_as_windows_saves_it_may_import_its_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "tank_settings.py").write_text("HORIZON = 9")
    with open(tank.__file__) as file:
        text = "from tank_settings import HORIZON  # θ\n" + file.read().replace("=6", "=HORIZON")
    text += "if __name__ == '__main__':\n    raise SystemExit\n"
    (path := tmp_path / "my tank.py").write_text(text, "utf-8-sig", newline="\r\n")
    assert load_problem(str(path)).build().schema.horizon == 9
    with pytest.raises(ProblemError, match="both define a problem named 'tank'"):
        load_problems([str(path), tank.__file__])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "missing.py: no such file"),
        (["example:simulation"], "no such example; there is battery"),
        (["example:linear", "--grpc", "nonsense"], "--grpc: expected HOST:PORT"),
        (["example:linear", "--store", "postgres://x"], "store: expected redis://"),
        (["example:linear", "--store", "memory:"], "cannot share"),
        (["example:linear", "--tls-key", __file__], "go together"),
        (["example:linear", "--grpc", "TAKEN", "--workers", "2"], "already in use"),
        (["example:linear", "--http", "TAKEN"], "already in use"),
    ],
)
def test_a_mistake_is_one_line(arguments, message, monkeypatch):
    monkeypatch.setattr("mpcloop.cli.serving.configure_logging", lambda json: None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        arguments = [address if word == "TAKEN" else word for word in arguments]
        ports = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        result = CliRunner().invoke(main, ["up", *ports, *arguments])
    assert result.exit_code == 1 and message in result.output
    assert len(result.output.splitlines()) == 1


def test_a_method_whose_extra_is_missing_is_refused_at_once(tmp_path, monkeypatch):
    (tmp_path / "bayes_opt.py").write_text("raise ModuleNotFoundError(name='bayes_opt')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    result = CliRunner().invoke(main, ["up", "missing.py", "--method", "bayesian"])
    assert result.exit_code == 1 and "pip install '.[bayesian]'" in result.output


def test_up_learns_restarts_its_learner_and_stops_on_ctrl_c(spawn, tmp_path):
    url = str(tmp_path / "store.db")
    settings = {"MPCLOOP_FILES": "example:linear", "MPCLOOP_STORE": url}
    settings |= {"MPCLOOP_GRPC": "127.0.0.1:0", "MPCLOOP_HTTP": "localhost:0"}
    up = spawn(*MPCLOOP, "up", env=settings)
    address, page = up.wait_for_output(r"gRPC  (\S+)\nHTTP  (\S+)").groups()
    assert "<html" in httpx.get(page, timeout=PATIENT, trust_env=False).text
    os.kill(children(up, "learner")[0], signal.SIGKILL)
    with Fleet(address) as fleet:
        fleet.wait(1, lambda reply: reply.theta_version > 0)
    learner = children(up, "learner")[1]
    assert os.getpriority(os.PRIO_PROCESS, learner) > os.getpriority(os.PRIO_PROCESS, 0)
    with connect(address) as client:
        client.plant("linear", "last", group="last", deadline=PATIENT).step(STATE)
        os.killpg(up.process.pid, signal.SIGINT)  # as a terminal does
        assert up.process.wait(PATIENT) == 0
    assert not running(learner) and "Traceback" not in up.output
    fleet.check(url)
    with Store(url) as store:
        assert len(stored(store, LINEAR, "last")) == 1


def test_workers_share_the_ports_come_back_and_end_with_their_parent(spawn, redis):
    server = SolverProcess(spawn, redis.url, "--workers", "2").wait()
    first, second = children(server.program, "solver worker")
    with Fleet(server.address, plants=8) as fleet:
        fleet.wait()
        os.kill(first, signal.SIGKILL)
        fleet.wait()
        wait_until(lambda: len(children(server.program, "solver worker")) == 3)
        os.kill(second, signal.SIGKILL)
        fleet.wait()
    fleet.check(redis.url)
    assert httpx.get(server.url + "/readyz", timeout=PATIENT, trust_env=False).is_success
    server.program.process.kill()
    wait_until(lambda: not any(map(running, children(server.program, "solver worker"))))


def test_a_solver_with_no_retention_keeps_the_groups_own(spawn, tmp_path):
    url = str(tmp_path / "store.db")
    with Store(url, retention=10 * 2**30) as store:
        store.group(LINEAR).append(steps(LINEAR, 1))
    with connect(SolverProcess(spawn, url).wait().address, timeout=PATIENT) as client:
        client.plant("linear", "p", deadline=PATIENT).step(STATE)
    with Store(url) as store:
        assert len(stored(store, LINEAR)) == 2 and store.group(LINEAR).room() > 9 * 2**30


def test_a_solver_may_open_more_files_than_it_has_plants(spawn, tmp_path):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    limited = partial(
        spawn, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    )
    pid = SolverProcess(limited, tmp_path / "store.db").wait().program.process.pid
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE)[0] >= min(hard, 2000)
