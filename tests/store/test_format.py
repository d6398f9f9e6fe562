"""What format 1 stored must open in every later release. Never write format_1.sql anew."""

import sqlite3
from contextlib import closing
from pathlib import Path

from mpcloop.store import Store


def test_a_store_of_format_1_opens(tmp_path, schema):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript(Path(__file__).with_name("format_1.sql").read_text())
    with Store(str(tmp_path / "old.db")) as store:
        group = store.group(schema)
        head, steps = group.head(), group.steps.latest(9)
        assert (head.stable.theta[0], head.candidate.theta[0], head.share) == (2, 3, 0.5)
        assert [decision.reason for decision in group.decisions()] == ["gain 3", "gain 2"]
        assert group.forecasts.latest(9).records["rows"].ravel().tolist() == [1, 2, 3, 4, 5]
    (record,) = steps.records
    assert steps.plants[record["plant"]] == "p"
    assert {name: record[name].tolist() for name in record.dtype.names[1:]} == {
        "episode": 7,
        "step": 8,
        "time": 9,
        "version": 1,
        "source": 2,
        "end": 1,
        "state": [10, 11],
        "action": [12],
        "previous_action": [13],
        "previous_cost": 14,
        "forecast": [15],
        "constants": [],
    }
