"""Steps and θ versions: one interface, on Redis or SQLite."""

from mpcloop.store.backend import Usage
from mpcloop.store.catalog import check_name
from mpcloop.store.errors import Conflict, StoreError, StoreUnavailable
from mpcloop.store.group import Group
from mpcloop.store.journal import Batch, Cursor, Journal
from mpcloop.store.records import (
    NO_VERSION,
    End,
    Source,
    Steps,
    forecast_dtype,
    plant_key,
    sequels,
    step_dtype,
)
from mpcloop.store.store import Store, default_url
from mpcloop.store.versions import Decision, Head, Outcome, Version, trial_rank

__all__ = [
    "NO_VERSION",
    "Batch",
    "Conflict",
    "Cursor",
    "Decision",
    "End",
    "Group",
    "Head",
    "Journal",
    "Outcome",
    "Source",
    "Steps",
    "Store",
    "StoreError",
    "StoreUnavailable",
    "Usage",
    "Version",
    "check_name",
    "default_url",
    "forecast_dtype",
    "plant_key",
    "sequels",
    "step_dtype",
    "trial_rank",
]
