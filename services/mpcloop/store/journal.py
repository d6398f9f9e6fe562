"""A bounded log of packed records.

A block is a 4-byte length, a JSON header of that length (the schema's hash and the plants' ids),
and the records as numpy lays them out.
"""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mpcloop.problem import Schema
from mpcloop.store import catalog
from mpcloop.store.backend import Backend, Entry, Usage
from mpcloop.store.carry import carry_records, obstacle
from mpcloop.store.records import Layout, Steps

BLOCK_BYTES = 128 * 1024
BLOCKS_PER_READ = 256  # Redis serves nobody else during a read
SMALL_BLOCKS_PER_READ = 2048  # of one record each
logger = logging.getLogger(__name__)


class Cursor(NamedTuple):
    """A reader's place: after this block."""

    epoch: str
    block: int


@dataclass(frozen=True, eq=False)
class Batch:
    steps: Steps
    cursor: Cursor
    more: bool
    set_aside: int  # records that no longer fit the reader's schema
    restarted: bool  # the store was emptied, so reading began again


class Block(NamedTuple):
    schema: str
    records: int
    plants: list[tuple[int, str]]
    packed: bytes

    @classmethod
    def parse(cls, payloads: list[bytes]) -> list["Block"]:
        """Decode each distinct header once, and all in one call: slow plants write tiny blocks."""
        starts = [4 + int.from_bytes(payload[:4], "little") for payload in payloads]
        texts = [payload[4:start] for payload, start in zip(payloads, starts, strict=True)]
        distinct = dict.fromkeys(texts)
        headers = dict(zip(distinct, json.loads(b"[%b]" % b",".join(distinct)), strict=True))
        return [
            cls._make((*headers[text], payload[start:]))
            for text, payload, start in zip(texts, payloads, starts, strict=True)
        ]


class Journal:
    """Whatever schema a record was written under, it is read as `dtype`, or set aside."""

    def __init__(
        self,
        backend: Backend,
        log: str,
        schema: Schema,
        dtype_of: Callable[[Schema | Layout], np.dtype],
    ) -> None:
        self._backend, self._log, self._schema = backend, log, schema
        self._dtype_of = dtype_of
        self._layouts: dict[str, Layout | None] = {}
        self.dtype = dtype_of(schema)

    def entries(self, steps: Steps, budget: int) -> Iterator[Entry]:
        """Pack records into blocks, small enough that retention drops little at a time."""
        if steps.records.dtype != self.dtype:
            raise ValueError(f"expected records of {self.dtype}, got {steps.records.dtype}")
        size = max(1, min(BLOCK_BYTES, budget // 16) // self.dtype.itemsize)
        for start in range(0, len(steps), size):
            records = steps.records[start : start + size]
            plants = [(key, steps.plants[key]) for key in set(records["plant"].tolist())]
            header = catalog.encode([self._schema.hash, len(records), plants])
            payload = len(header).to_bytes(4, "little") + header + records.tobytes()
            yield Entry(self._log, payload, len(records), budget)

    def usage(self) -> Usage:
        return self._backend.usage(self._log)

    def read(self, after: Cursor | None = None, limit: int = 200_000) -> Batch:
        """Return the next whole blocks, stopping once they hold `limit` records."""
        epoch, _ = catalog.read(self._backend)
        usage = self.usage()
        restarted = after is not None and after.epoch != epoch
        done = 0 if after is None or restarted else min(after.block, usage.last)
        numbers = range(max(done + 1, usage.first), usage.last + 1)
        blocks, reached = self._take(numbers, limit, usage)
        steps, done = self._unpack(blocks), reached or done
        set_aside = sum(block.records for block in blocks) - len(steps)
        return Batch(steps, Cursor(epoch, done), done < usage.last, set_aside, restarted)

    def latest(self, records: int, blocks: int | None = None) -> Steps:
        """Return the newest records, from at most so many blocks, in the order of writing."""
        usage = self.usage()
        newest_first = range(usage.last, usage.first - 1, -1)[:blocks]
        steps = self._unpack(self._take(newest_first, records, usage)[0][::-1])
        return Steps(steps.records[max(0, len(steps) - records) :], steps.plants)

    def sample(self, records: int, blocks: int = 2000) -> Steps:
        """Return about so many records, from at most so many blocks spread over the whole log."""
        usage = self.usage()
        held = usage.last - usage.first + 1
        wanted = min(held, blocks, max(2, held * records // max(1, usage.records)))
        numbers = np.linspace(usage.first, usage.last, wanted).round().astype(int).tolist()
        chunks = (numbers[i : i + BLOCKS_PER_READ] for i in range(0, wanted, BLOCKS_PER_READ))
        return self._unpack([block for chunk in chunks for block in self._fetch(chunk)])

    def _take(self, numbers: range, limit: int, usage: Usage) -> tuple[list[Block], int]:
        """Fetch blocks in the given order up to `limit` records, with the last one's number."""
        taken: list[Block] = []
        at = 0
        per_block = max(1, usage.records // max(1, usage.last - usage.first + 1))
        while numbers and limit > 0:
            size = min(
                max(BLOCKS_PER_READ, SMALL_BLOCKS_PER_READ // per_block), limit // per_block + 1
            )
            chunk, numbers = numbers[:size], numbers[size:]
            rising = chunk[:: chunk.step]
            blocks = self._fetch(rising)
            held = rising[len(rising) - len(blocks) :]  # retention may just have taken the first
            for number, block in list(zip(held, blocks, strict=True))[:: chunk.step]:
                if limit > 0:
                    taken.append(block)
                    at, limit = number, limit - block.records
        return taken, at

    def _fetch(self, numbers: Sequence[int]) -> list[Block]:
        return Block.parse(self._backend.blocks(self._log, numbers))

    def _unpack(self, blocks: list[Block]) -> Steps:
        parts = []
        for schema, group in groupby(blocks, lambda block: block.schema):
            run = list(group)
            packed = bytearray().join(block.packed for block in run)
            plants = {key: plant for block in run for key, plant in block.plants}
            if schema == self._schema.hash:
                parts.append(Steps(np.frombuffer(packed, self.dtype), plants))
            elif old := self._layout(schema):
                records = np.frombuffer(packed, self._dtype_of(old))
                parts.append(Steps(carry_records(records, old, self._schema, self.dtype), plants))
        return parts[0] if len(parts) == 1 else Steps.concatenate(parts, self.dtype)

    def _layout(self, schema: str) -> Layout | None:
        """Return an earlier layout, or None if its records do not apply."""
        if schema not in self._layouts:
            (stored,) = self._backend.get([(catalog.LAYOUTS, schema)])
            if stored is None:  # the store was emptied just now
                return None
            old = Layout(json.loads(stored))
            if why := obstacle(old, self._schema, self.dtype):
                logger.warning(
                    "Records in %s from before an edit are set aside: %s", self._log, why
                )
            self._layouts[schema] = None if why else old
        return self._layouts[schema]
