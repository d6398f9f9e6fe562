"""Fixtures that start real programs, and end them whatever the test did."""

import pytest

from tests.servers import Program, RedisServer


@pytest.fixture(autouse=True, scope="session")
def own_data_folder(tmp_path_factory):
    """Keep the default store, and whatever else is kept for a user, out of the real home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis").url
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def spawn(tmp_path_factory):
    """spawn(*argv, env=None, cwd=None) starts a `Program`."""
    folder, programs = tmp_path_factory.mktemp("programs"), []

    def start(*argv, **options):
        programs.append(Program(argv, folder / f"{len(programs)}.log", **options))
        return programs[-1]

    yield start
    for program in programs:
        program.kill()
        print(f"--- {program.process.args}\n{program.output[-4000:]}")  # shown if the test failed
