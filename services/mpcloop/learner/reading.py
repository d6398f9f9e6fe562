"""From stored steps to transitions. Only the newest are read, however many are stored."""

import numpy as np
from numpy.typing import NDArray

from mpcloop.learning.hidden.sensing import Sensing
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Indices
from mpcloop.store import NO_VERSION, End, Group, Steps, sequels

WINDOW = 20_000  # steps
WINDOW_BYTES = 64 * 2**20  # for long forecasts and large states
MIXER = np.uint64(0x9E3779B97F4A7C15)


def read_transitions(group: Group, count: int = WINDOW) -> Transitions:
    return join(*read_steps(group, count))


def read_steps(group: Group, count: int = WINDOW) -> tuple[Steps, Steps]:
    """Return the newest steps, and the whole forecasts that came with them."""
    forecasts = group.schema.forecasts.size > 0
    size = group.steps.dtype.itemsize + forecasts * group.forecasts.dtype.itemsize
    count = min(count, max(1000, WINDOW_BYTES // size))
    steps = group.steps.latest(count)
    # More of these are read, since plants have gone on writing meanwhile.
    return steps, group.forecasts.latest(forecasts * (count + count // 8))


def join(steps: Steps, forecasts: Steps) -> Transitions:
    """Join each step to the next of its episode. Repeats count once, and a gap joins nothing."""
    records = steps.unique().records
    episode, sequel = _episodes(records), sequels(records)
    rows = np.flatnonzero(sequel.followed & (records["end"] == End.NO))
    # Episodes have random ids. In order of time, a seeded run repeats exactly.
    starts = np.flatnonzero(np.r_[True, episode[1:] != episode[:-1]])
    began = records["time"][starts[np.searchsorted(starts, rows, side="right") - 1]]
    rows = rows[np.argsort(began, kind="stable")]
    now, then = records.take(rows), records.take(rows + 1)
    measured = "measurement" in (records.dtype.fields or ())
    data = Transitions(
        state=now["state"],
        action=sequel.action[rows],
        previous_action=now["previous_action"],
        forecast=_whole_forecasts(records, rows, forecasts.records),
        constants=now["constants"],
        next_state=then["state"],
        cost=sequel.cost[rows],
        terminal=then["end"] == End.TERMINAL,
        last=then["end"] != End.NO,
        episode=episode[rows],
        step=now["step"],
        time=now["time"],
        version=now["version"],
        sensing=Sensing(now["measurement"], then["measurement"], rows) if measured else None,
    )
    states = [] if measured else [data.state, data.next_state]
    given = np.hstack([*states, data.action, data.constants])
    return data[np.isfinite(given).all(axis=1) & np.isfinite(data.forecast).all(axis=(1, 2))]


def _episodes(records: np.ndarray) -> NDArray[np.uint64]:
    return (records["plant"] * MIXER + records["episode"]) * MIXER


def _whole_forecasts(records: np.ndarray, rows: Indices, forecasts: np.ndarray) -> Array:
    """Use the forecast as sent. A log that never had one gets what followed instead."""
    episode, first_rows = _episodes(records), records["forecast"]
    imported = records["version"][rows] == NO_VERSION
    if not (first_rows.size and (len(forecasts) or imported.any())):
        return first_rows[rows, None]
    ends = np.flatnonzero(np.r_[episode[1:] != episode[:-1], True])
    leads = np.arange(forecasts.dtype["rows"].shape[0]) * imported[:, None]
    whole = first_rows[np.minimum(rows[:, None] + leads, ends[np.searchsorted(ends, rows), None])]
    _, wanted, found = np.intersect1d(
        episode[rows] + records["step"][rows].astype(np.uint64),
        _episodes(forecasts) + forecasts["step"].astype(np.uint64),
        return_indices=True,
    )
    whole[wanted] = forecasts["rows"][found]
    return whole
