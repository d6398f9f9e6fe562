"""The contract for records, on both backends."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mpcloop.store import Steps, Store
from tests.store.samples import forecasts, steps


def numbers(found):
    return found.records["step"].tolist()


def test_an_empty_log_reads_as_empty(group):
    batch = group.steps.read()
    assert (len(batch.steps), batch.more, batch.restarted) == (0, False, False)
    assert batch.steps.records["state"].shape == (0, 2)
    assert len(group.steps.latest(5)) == len(group.steps.sample(5)) == 0


def test_records_come_back_exactly_in_another_connection(group, schema, store_url):
    written, windows = steps(schema, 3000), forecasts(schema, 7)
    group.append(written, windows)
    with Store(store_url) as other:
        read = other.group(schema)
        assert np.array_equal(read.steps.read().steps.records, written.records)
        assert np.array_equal(read.forecasts.latest(99).records, windows.records)
        assert other.groups(schema) == ["default"]


def test_a_cursor_reads_each_record_once_whatever_the_block_sizes(group, schema):
    random, written, seen, cursor = np.random.default_rng(0), 0, [], None
    for _ in range(60):
        count = int(random.choice([1, 2, 30, 2000]))
        group.append(steps(schema, count, written))
        written += count
        batch = group.steps.read(cursor, limit=int(random.integers(1, 400)))
        seen, cursor = seen + numbers(batch.steps), batch.cursor
        assert batch.more == (len(seen) < written)
    assert seen + numbers(group.steps.read(cursor).steps) == list(range(written))


def test_the_newest_records_are_found_behind_blocks_of_another_size(group, schema):
    group.append(steps(schema, 20_000))
    for step in range(20_000, 20_300):
        group.append(steps(schema, 1, step))
    assert numbers(group.steps.latest(310)) == list(range(19_990, 20_300))
    assert numbers(group.steps.latest(310, blocks=2)) == [20_298, 20_299]


def test_a_sample_spans_the_log(group, schema):
    for start in range(0, 1000, 10):
        group.append(steps(schema, 10, start))
    sample = numbers(group.steps.sample(200))
    assert (len(sample), sample[0], sample[-1]) == (200, 0, 999)
    assert np.diff(sample).max() < 60


def test_retention_drops_the_oldest_and_counts_them(store_url, schema):
    with Store(store_url, retention=40_000) as store:
        group = store.group(schema)
        group.append(steps(schema, 10))
        cursor = group.steps.read().cursor
        for start in range(10, 2010, 100):
            group.append(steps(schema, 100, start), forecasts(schema, 100, start))
        kept, usage = numbers(group.steps.read(cursor).steps), group.steps.usage()
        assert kept == list(range(usage.dropped, 2010))
        assert usage.records == len(kept)
        assert 35_000 < usage.bytes + group.forecasts.usage().bytes <= 40_000
        assert numbers(group.forecasts.latest(9999))[-1] == 2009


def test_a_writer_with_no_retention_of_its_own_keeps_to_the_groups(store_url, schema, monkeypatch):
    monkeypatch.setattr("mpcloop.store.group.DEFAULT_RETENTION", 1000)
    with Store(store_url, retention=40_000) as service, Store(store_url) as other:
        service.group(schema).append(steps(schema, 10))
        other.group(schema).append(steps(schema, 1000, 10))
        assert 25_000 < other.group(schema).steps.usage().bytes <= 30_000


def test_writers_on_separate_connections_lose_nothing(store_url, schema):
    def write(plant):
        with Store(store_url) as store:
            for start in range(25):
                store.group(schema).append(steps(schema, 1, start, plant))
            return store.epoch()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(write, "abcd"))) == 1
    with Store(store_url) as store:
        assert len(store.group(schema).steps.read().steps.unique()) == 100


def test_any_text_is_a_plant_or_a_group_of_its_own(store, schema):
    names = ["a", "a:steps", "a%3Asteps", "*", "x'; DROP TABLE blocks;--", "é/温 ", "{a}", "1e3"]
    for name in names:
        store.group(schema, name).append(steps(schema, 1, plant=name))
    assert store.groups(schema) == sorted(names)
    for name in names:
        found = store.group(schema, name).steps.read().steps
        assert [found.plants[key] for key in found.records["plant"].tolist()] == [name]


def test_records_of_another_type_are_refused_whole(group, schema):
    with pytest.raises(ValueError, match="expected records"):
        group.append(steps(schema, 2), steps(schema, 2))
    assert group.steps.usage().records == 0


def test_unique_keeps_the_first_copy_of_each_step(schema):
    first, again = steps(schema, 5, 3), steps(schema, 6)
    unique = Steps.concatenate([first, again], first.records.dtype).unique()
    assert numbers(unique) == list(range(8))
    assert np.array_equal(unique.records[3:], first.records)
