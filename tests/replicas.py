"""Real solver services for tests, in the test's own process or in one of their own."""

from contextlib import contextmanager

from mpcloop.examples import linear
from mpcloop.solver.replica import Replica
from mpcloop.solver.settings import Address, Settings
from mpcloop.store import Store
from tests import tank
from tests.servers import MPCLOOP, free_port

ANY_PORT = Address("127.0.0.1", 0)
LINEAR, TANK = linear.problem.build().schema, tank.problem.build().schema
STATE = [0.3, 0.1]
PATIENT = 30.0  # a deadline that a loaded machine does not miss


@contextmanager
def replica(url="memory:", problems=(linear.problem, tank.problem), grpc=ANY_PORT, **settings):
    with Store(url) as store, Replica(problems, store, Settings(grpc, ANY_PORT, **settings)) as r:
        r.store, r.address = store, str(r.grpc)
        r.url = f"{'https' if 'tls_cert' in settings else 'http'}://{r.http}"
        yield r


def stored(store, schema, group="default"):
    """Return a group's records in the order of storing, repeats included."""
    return store.group(schema, group).steps.read(None).steps.records


class SolverProcess:
    """`mpcloop solver example:linear`, which restarts on the same ports."""

    def __init__(self, spawn, store, *flags):
        self.grpc = ANY_PORT._replace(port=free_port())
        self.address, self.url = str(self.grpc), f"http://127.0.0.1:{free_port()}"
        ports = ["--grpc", self.address, "--http", self.url.removeprefix("http://")]
        self._launch = lambda: spawn(
            *MPCLOOP, "solver", "example:linear", "--store", store, *ports, *flags
        )
        self.launch()

    def launch(self):
        self.program = self._launch()
        return self

    def wait(self):
        self.program.wait_for_output("HTTP  http")
        return self
