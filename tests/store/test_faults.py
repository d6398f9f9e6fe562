"""The store when its database is killed, full, emptied, newer, or behind TLS."""

import resource
import subprocess
import threading

import pytest

from mpcloop import InputError
from mpcloop.store import Conflict, Outcome, Store, StoreError, StoreUnavailable
from mpcloop.store.catalog import FORMAT_CELL
from tests.servers import RedisServer, free_port, require, wait_until
from tests.store.samples import publish, steps


def fill(group, size=100, most=2000):
    """Append until the store refuses, and return how many steps it acknowledged."""
    for block in range(most):
        try:
            group.append(steps(group.schema, size, block * size))
        except StoreUnavailable:
            return block * size
    pytest.fail("the store never refused")


def stored(group):
    return group.steps.read(limit=10**7).steps.records["step"].tolist()


def test_redis_killed_while_writing_keeps_all_that_it_acknowledged(redis, schema):
    with Store(redis.url) as store:
        group = store.group(schema)
        head = publish(group, 2)
        killer = threading.Thread(
            target=lambda: (wait_until(lambda: group.steps.usage().last > 20), redis.program.kill())
        )
        killer.start()
        acknowledged = fill(group, size=1, most=10**6)
        killer.join()
        redis.start()
        assert stored(group) in (list(range(acknowledged)), list(range(acknowledged + 1)))
        assert group.steps.usage().records == len(stored(group))
        assert group.head().stored() == head.stored()
        group.append(steps(schema, 1))  # the restart has also flushed the script


def test_redis_on_a_full_disk_acknowledges_nothing_that_it_lost(redis, schema):
    with Store(redis.url) as store:
        group = store.group(schema)
        resource.prlimit(redis.program.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        acknowledged = fill(group)
        redis.kill()
        redis.start()
        assert acknowledged > 0
        assert stored(group) == list(range(acknowledged))


def test_sqlite_on_a_full_disk_refuses_whole_blocks_and_recovers(tmp_path, schema):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Store(str(tmp_path / "store.db")) as store:
        group = store.group(schema)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
        try:
            acknowledged = fill(group)
            assert stored(group) == list(range(acknowledged))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        group.append(steps(schema, 1, acknowledged))
        assert stored(group) == list(range(acknowledged + 1))


def test_redis_at_maxmemory_refuses_steps_but_still_rolls_back(redis, schema):
    with Store(redis.url) as store, Store(redis.url, retention=500_000) as smaller:
        group = store.group(schema)
        publish(group, 2)
        for start in range(0, 30_000, 10_000):
            group.append(steps(schema, 10_000, start))
        redis.client.config_set("maxmemory", "2mb")
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            group.append(steps(schema, 1))
        assert group.steps.usage().records == 30_000
        assert group.rollback().stable.number == 2
        smaller.group(schema).append(steps(schema, 1, 30_000))
        assert stored(group)[-2:] == [29_999, 30_000]


def test_retention_gives_the_room_back(store_url, schema, tmp_path, request):
    with Store(store_url, retention=1_000_000) as store:
        group = store.group(schema)
        for _ in range(20):
            group.append(steps(schema, 10_000))
        if store_url.startswith("redis"):
            used = request.getfixturevalue("redis").client.info()["used_memory_dataset"]
    if store_url.startswith("sqlite"):
        used = (tmp_path / "store.db").stat().st_size
    assert used < 2_000_000


def test_an_emptied_redis_is_noticed_and_versions_go_on(redis, schema):
    with Store(redis.url) as store:
        group = store.group(schema)
        older, known = publish(group, 2), publish(group, 3, share=0.5)
        group.append(steps(schema, 5))
        token, cursor = store.watch(None, 0), group.steps.read().cursor
        redis.client.flushall()

        assert store.watch(token, 0) != token
        with pytest.raises(Conflict):
            group.promote(known, "")
        for replica_knows in (older, known, older):
            head = group.restore(replica_knows)
        assert (head.stable.theta[0], head.candidate.theta[0], head.share) == (2, 3, 0.5)
        assert group.decisions()[0].outcome == Outcome.RESTORED
        assert publish(group, 4).stable.number == 3
        assert group.restore(known).stable.number == 3

        group.append(steps(schema, 2, 5))
        batch = group.steps.read(cursor)
        assert (batch.restarted, len(batch.steps)) == (True, 2)


def test_a_stream_deleted_by_hand_counts_as_dropped(redis, schema):
    with Store(redis.url, retention=20_000) as store:
        group = store.group(schema)
        group.append(steps(schema, 100))
        assert redis.client.delete("mpcloop:group:tank:default:steps")
        group.append(steps(schema, 100, 100))
        assert (stored(group), group.steps.usage().dropped) == (list(range(100, 200)), 100)


def test_a_store_of_a_later_format_is_neither_read_nor_written(store, group, schema):
    group.append(steps(schema, 1))
    store._backend.write({FORMAT_CELL: b"2"})
    for use in (group.head, group.steps.read, lambda: group.append(steps(schema, 1))):
        with pytest.raises(StoreError, match=r"format 2 .* upgrade"):
            use()
    assert group.steps.usage().records == 1


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database, but long enough to have a header\n" * 9)
    with Store(str(notes)) as store, pytest.raises(StoreError, match="not a database") as raised:
        store.epoch()
    assert not isinstance(raised.value, StoreUnavailable)
    assert notes.read_text().count("\n") == 9


@pytest.mark.parametrize(
    "url",
    [
        "",
        "postgres://127.0.0.1/x",
        "sqlite://",
        "127.0.0.1:6379",
        "redis://:secret/x@127.0.0.1",
        "redis://:secret@127.0.0.1/zero",
        "redis://:secret@127.0.0.1?tls=1",
    ],
)
def test_a_malformed_url_is_refused_without_showing_its_password(url):
    with pytest.raises(InputError, match="store: expected") as raised:
        Store(url)
    assert "secret" not in str(raised.value)


def test_tls_checks_the_server_and_errors_hide_the_password(tmp_path, schema):
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    make = [require("openssl"), *make.split(), "-out", cert, "-keyout", key]
    subprocess.run(make, check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key]
    server = RedisServer(tmp_path, *tls, "--tls-auth-clients", "no", "--requirepass", "secret")
    try:
        with Store(f"rediss://:secret@localhost:{port}?ssl_ca_certs={cert}") as store:
            assert publish(store.group(schema), 2).stable.number == 1
        for url, why in [
            (f"rediss://:secret@localhost:{port}", "self.signed"),
            (f"rediss://:secret@127.0.0.1:{port}?ssl_ca_certs={cert}", "mismatch"),
            (f"rediss://:secrets@localhost:{port}?ssl_ca_certs={cert}", "password"),
        ]:
            with Store(url) as store, pytest.raises(StoreUnavailable, match=why) as raised:
                store.epoch()
            assert "secret" not in str(raised.value)
    finally:
        server.kill()
