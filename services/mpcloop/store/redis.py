"""The shared backend: a table is a Redis hash, and a log is a stream with ids 1, 2, 3..."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mpcloop.store.backend import TRIM_BLOCKS, Cell, Entry, Usage, spans
from mpcloop.store.errors import StoreError, StoreUnavailable

PREFIX = "mpcloop:"
# A script, because at maxmemory Redis refuses even reads inside MULTI.
GET = """
local values = {}
for i, key in ipairs(KEYS) do values[i] = redis.call('HGET', key, ARGV[i]) end
return values
"""
logger = logging.getLogger(__name__)


class RedisBackend:
    write_bytes: float = 32 * 2**20  # Redis holds several copies, and serves nobody else meanwhile

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "unix" and parts.path.strip("/0123456789"):
            raise ValueError("no database number")  # redis-py would silently use database 0
        self._address = parts.netloc.rpartition("@")[2] or parts.path  # never the password
        # A write whose reply was lost must not be sent again behind the caller's back.
        self._redis: Any = redis.Redis.from_url(
            url, socket_connect_timeout=2, socket_timeout=5, retry=Retry(NoBackoff(), 0), protocol=2
        )
        pool = self._redis.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # refuses an unknown option now
        self._get = self._redis.register_script(GET)
        self._write = self._redis.register_script((files(__package__) / "write.lua").read_text())
        self._checked = False

    def get(self, cells: Sequence[Cell]) -> list[bytes | None]:
        with self._translated():
            return self._get([PREFIX + table for table, _ in cells], [key for _, key in cells])

    def table(self, name: str) -> dict[str, bytes]:
        with self._translated():
            return {k.decode(): value for k, value in self._redis.hgetall(PREFIX + name).items()}

    def write(
        self,
        cells: dict[Cell, bytes | None],
        entries: Sequence[Entry] = (),
        expect: dict[Cell, bytes | None] | None = None,
    ) -> bool:
        expect = expect or {}
        keys: list[str] = []
        arguments: list[Any] = [len(expect), len(cells), len(entries), TRIM_BLOCKS]
        for (table, key), value in [*expect.items(), *cells.items()]:
            keys.append(PREFIX + table)
            arguments += [key, value or b""]
        for entry in entries:
            keys += [PREFIX + entry.log, f"{PREFIX}{entry.log}:usage"]
            arguments += [entry.payload, entry.records, entry.budget]
        with self._translated():
            return bool(self._write(keys, arguments))

    def blocks(self, log: str, numbers: Sequence[int]) -> list[bytes]:
        with self._translated(), self._redis.pipeline(transaction=False) as pipeline:
            for first, last in spans(numbers):
                pipeline.xrange(PREFIX + log, first, last)
            return [fields[b"payload"] for found in pipeline.execute() for _, fields in found]

    def usage(self, log: str) -> Usage:
        with self._translated():
            values = self._redis.hmget(f"{PREFIX}{log}:usage", Usage._fields)
        return Usage(*(int(value) for value in values if value is not None))

    def now(self) -> float:
        with self._translated():
            seconds, microseconds = self._redis.time()
        return seconds + microseconds / 1e6

    def close(self) -> None:
        self._redis.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            if not self._checked:
                self._check_settings()
                self._checked = True
            yield
        except redis.RedisError as error:
            # After a failover, redis-py would stay connected to what is now a replica.
            self._redis.connection_pool.disconnect(inuse_connections=False)
            raise StoreUnavailable(f"Redis at {self._address}: {error}") from error

    def _check_settings(self) -> None:
        try:
            info = self._redis.info()
        except redis.ResponseError:  # this user may not ask
            return
        if info.get("maxmemory") and (policy := info["maxmemory_policy"]).startswith("allkeys"):
            raise StoreError(
                f"Redis at {self._address} has maxmemory-policy {policy}, and so would delete θ"
                " when it is full: set it to noeviction"
            )
        if not info.get("aof_enabled"):
            logger.warning(
                "Redis at %s has appendonly off, so a crash loses all since its last snapshot",
                self._address,
            )
