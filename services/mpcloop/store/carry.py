"""Carrying stored numbers over to an edited problem, by name. Stored data is never rewritten."""

from typing import Any

import numpy as np

from mpcloop.problem import Array, InputError, Role, Schema
from mpcloop.store.records import Layout

# The fields of records that hold named entries along their last axis.
NAMED = {
    "state": "states",
    "action": "actions",
    "previous_action": "actions",
    "forecast": "forecasts",
    "rows": "forecasts",
    "constants": "constants",
    "measurement": "measurements",
    "states": "states",
    "actions": "actions",
}


def obstacle(old: Layout, new: Schema, dtype: np.dtype) -> str | None:
    """Say why records of `old` mean nothing under `new`, if that is so."""
    if old.dt != new.dt:
        return f"dt was {old.dt}"
    if any(dtype[name].ndim == 2 for name in _fields(dtype)) and old.horizon < new.horizon:
        return f"the horizon was {old.horizon}"
    for name in _fields(dtype):
        if name in NAMED and not (name == "state" and new.measurements.size):  # only an estimate
            before, after = getattr(old, NAMED[name]), getattr(new, NAMED[name])
            for part, shape in after.shapes.items():
                if before.shapes.get(part) != shape:
                    return f"they have no {after.kind} {part!r} of that shape"
    if "action" in _fields(dtype) and (gone := set(old.actions) - set(new.actions)):
        return f"they were also driven by the action {min(gone)!r}"
    return None


def carry_records(records: np.ndarray, old: Layout, new: Schema, dtype: np.dtype) -> np.ndarray:
    """Lay records out as `dtype`. There must be no `obstacle`."""
    carried = np.zeros(len(records), dtype)
    for name in _fields(dtype):
        values = records[name]
        if dtype[name].ndim == 2:  # a row for each stage
            values = values[:, : dtype[name].shape[0]]
        if name in NAMED:
            before, after = getattr(old, NAMED[name]), getattr(new, NAMED[name])
            for part, place in after.slices.items():
                kept = before.shapes.get(part) == after.shapes[part]
                carried[name][..., place] = values[..., before.slices[part]] if kept else np.nan
        else:
            carried[name] = values
    return carried


def basis(schema: Schema) -> list[Any]:
    """What corrections are written in. Their entries have places, not names of their own."""
    return [schema.dt, schema.states.labels, schema.actions.labels]


def carry_theta(named: dict[str, Any], old_basis: list, schema: Schema) -> tuple[Array, list[str]]:
    """Return θ for `schema`, and the names that could not be kept as they were."""
    same_basis = old_basis == basis(schema)
    kept = {
        name: value
        for name, value in named.items()
        if schema.theta.shapes.get(name) == np.shape(value)
        and (same_basis or schema.learnables[name].role == Role.DECLARED)
    }
    theta = schema.theta.vector(kept, schema.theta_initial)
    lost = [name for name in named if name not in kept]
    try:
        schema.check_theta(theta)
    except InputError:  # the bounds have been tightened since
        stored, theta = theta, schema.project_theta(theta)
        moved = ~np.isclose(theta, stored, rtol=1e-9, atol=1e-12)
        lost += [name for name in kept if moved[schema.theta.slices[name]].any()]
    return theta, lost


def _fields(dtype: np.dtype) -> tuple[str, ...]:
    return dtype.names or ()
