"""Where Redis and SQLite behave otherwise than one would assume."""

import os
import signal
import sys
from pathlib import Path

import pytest

from mpcloop.store import Store, StoreError, StoreUnavailable, backend
from mpcloop.store.redis import RedisBackend
from tests.servers import PATIENCE, RedisServer, wait_until
from tests.store.samples import publish, steps

STEPS = "mpcloop:group:tank:default:steps"


def test_a_redis_that_would_evict_theta_is_refused(redis, schema):
    redis.client.config_set("maxmemory", "100mb")
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    with Store(redis.url) as store:
        with pytest.raises(StoreError, match=r"allkeys-lru.*noeviction") as raised:
            publish(store.group(schema), 2)
        assert not isinstance(raised.value, StoreUnavailable) and not redis.client.keys()
        redis.client.config_set("maxmemory-policy", "volatile-lru")  # no key of ours expires
        assert publish(store.group(schema), 2).stable.number == 1


def test_a_redis_that_hides_its_settings_is_used(redis, schema):
    redis.client.execute_command("ACL SETUSER default -info")
    with Store(redis.url) as store:
        assert publish(store.group(schema), 2).stable.number == 1


def test_a_redis_that_goes_back_to_a_snapshot_is_warned_of_and_gets_theta_back(
    tmp_path, schema, caplog
):
    server = RedisServer(tmp_path, "--appendonly", "no")
    try:
        with Store(server.url) as store:
            group = store.group(schema)
            publish(group, 2)
            server.client.save()
            known, token = publish(group, 3), store.watch(None, 0)
            server.kill()
            server.start()
            assert store.watch(token, 0) != token and group.head().stable.number == 1
            assert group.restore(known).stable.theta[0] == 3
    finally:
        server.kill()
    assert caplog.text.count("appendonly") == 1


def test_writes_follow_the_address_after_a_failover(tmp_path, schema):
    folders = [tmp_path / name for name in "ab"]
    for folder in folders:
        folder.mkdir()
    quick = ["--repl-diskless-sync-delay", 0, "--unixsocket", "socket"]
    old, new = (RedisServer(folder, *quick) for folder in folders)
    address = tmp_path / "primary"  # stands for a name in DNS
    address.symlink_to(old.folder / "socket")
    try:
        with Store(f"unix://{address}") as store:
            group = store.group(schema)
            group.append(steps(schema, 1))
            address.unlink()
            address.symlink_to(new.folder / "socket")
            old.client.replicaof("127.0.0.1", new.port)
            with pytest.raises(StoreUnavailable, match="read only"):
                group.append(steps(schema, 1, 1))
            group.append(steps(schema, 1, 1))
            assert new.client.xlen(STEPS) == 1
    finally:
        old.kill()
        new.kill()


def test_a_write_whose_reply_is_lost_is_not_sent_again(redis, schema):
    with Store(redis.url + "?socket_timeout=1&retry_on_timeout=true", retention=10**6) as store:
        group = store.group(schema)
        wait_until(lambda: not group.append(steps(schema, 1)), ignoring=[StoreUnavailable])
        before = redis.client.xlen(STEPS)
        redis.program.process.send_signal(signal.SIGSTOP)
        os.waitpid(redis.program.process.pid, os.WUNTRACED)
        with pytest.raises(StoreUnavailable, match="Timeout"):
            group.append(steps(schema, 1, 1))
        redis.program.process.send_signal(signal.SIGCONT)
        assert wait_until(lambda: redis.client.xlen(STEPS) - before) == 1


def test_counts_stay_whole_numbers_at_a_hundred_million(redis, schema):
    """Redis 7.2.0 to 7.2.4 pass such a Lua number on as 1e+8."""
    redis.client.hset(f"{STEPS}:usage", mapping={"first": 1, "last": 10**8 - 1, "bytes": 0})
    redis.client.hset(f"{STEPS}:usage", mapping={"records": 10**8, "dropped": 0})
    with Store(redis.url) as store:
        group = store.group(schema)
        group.append(steps(schema, 1))
        usage = group.steps.usage()
        assert (usage.first, usage.last, usage.dropped) == (10**8,) * 3
        assert len(group.steps.read().steps) == 1


def test_an_append_may_be_larger_than_redis_takes_at_once(redis, schema, monkeypatch):
    monkeypatch.setattr(RedisBackend, "write_bytes", 2**19)
    with Store(redis.url) as store:
        group = store.group(schema)
        group.append(steps(schema, 1))
        redis.client.config_resetstat()
        group.append(steps(schema, 30_000, 1))
        assert group.steps.read().steps.records["step"].tolist() == list(range(30_001))
    assert redis.client.info("commandstats")["cmdstat_evalsha"]["calls"] > 5


def test_a_lower_retention_is_reached_a_little_at_a_time(store, schema):
    most, entry = backend.TRIM_BLOCKS, backend.Entry("log", b"x", 1, 10**6)
    store._backend.write({}, [entry] * (most + 100))
    for held in (101, 10):
        store._backend.write({}, [entry._replace(budget=10)])
        usage = store._backend.usage("log")
        assert usage.records == usage.bytes == held
        assert len(store._backend.blocks("log", range(1, usage.last + 1))) == held


@pytest.mark.parametrize("replaced", [False, True])
def test_sqlite_acknowledges_nothing_into_a_deleted_file(tmp_path, schema, replaced):
    path = tmp_path / "store.db"
    with Store(str(path)) as store:
        group = store.group(schema)
        group.append(steps(schema, 1))
        path.unlink()
        if replaced:
            path.touch()
        with pytest.raises(StoreUnavailable, match="deleted or replaced"):
            group.append(steps(schema, 1, 1))


FORKED = """
import os, sys
from mpcloop.store import Store
from tests.store.samples import steps, tank

path, schema = sys.argv[1], tank().schema
parent, (wait, go), (done, tell) = Store(path), os.pipe(), os.pipe()
parent.group(schema).append(steps(schema, 1))
if not os.fork():
    with Store(path) as own:
        own.group(schema).append(steps(schema, 1, 1))
        os.write(tell, b".")
        os.read(wait, 1)
        own.group(schema).append(steps(schema, 1, 2))
    os._exit(0)
os.close(tell)
os.read(done, 1)
parent.close()
os.write(go, b".")
os.wait()
"""


def test_sqlite_keeps_what_a_forked_child_writes_after_its_parent_closes(tmp_path, schema, spawn):
    path = str(tmp_path / "store.db")
    program = spawn(sys.executable, "-c", FORKED, path, cwd=Path(__file__).parents[2])
    assert program.process.wait(PATIENCE) == 0, program.output
    with Store(path) as store:
        assert store.group(schema).steps.read().steps.records["step"].tolist() == [0, 1, 2]
