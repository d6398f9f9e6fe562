"""A step as a plant sent it: checked against the schema, and packed as the store's records."""

import math
import time
from dataclasses import dataclass

import numpy as np

from mpcloop.control import Memory
from mpcloop.control.history import with_history
from mpcloop.problem import Array, Fields, InputError, Schema
from mpcloop.solver.episodes import Episode
from mpcloop.solver.recorder import Entry
from mpcloop.store import End, Source, forecast_dtype, step_dtype
from mpcloop_client.messages import EPISODES, NOTHING, Step, Values

STORED_SOURCES = {
    "mpc": Source.MPC,
    "exploration": Source.EXPLORATION,
    "recovery": Source.FALLBACK,
    "plan": Source.FALLBACK,
    "safe": Source.FALLBACK,
    "manual": Source.MANUAL,
}


@dataclass(slots=True)
class Reading:
    step: Step
    state: Array  # with measurements, the estimate: NaN until one is made
    forecast: Array | None  # (rows, n); None if there is none
    previous: Array | None  # the action that was applied
    constants: Array | None
    measurement: Array | None


class Reader:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._record, self._forecast_record = step_dtype(schema), forecast_dtype(schema)
        self._no_action = np.full(schema.actions.size, np.nan)
        self._no_forecast = np.full(schema.forecasts.size, np.nan)
        self._stages = np.arange(schema.horizon + 1)

    def constants(self, values: Values) -> Array | None:
        if values is None and not self._schema.constants.size:
            return None
        return _vector(self._schema.constants, values, "constants")

    def read(self, step: Step, constants: Array | None) -> Reading:
        schema, forecast, applied = self._schema, None, None
        if schema.measurements.size or step.measurement is not None:
            state, measurement = np.full(schema.states.size, np.nan), self._measurement(step)
        else:
            short = schema.history and step.state is not None and schema.omits_history(step.state)
            fields = schema.sent_states if short else schema.states
            state, measurement = _vector(fields, step.state, "state"), None
        if step.forecast is not None or (schema.forecasts.size and not step.end):
            forecast = schema.forecast_rows(step.forecast)
        if step.applied is not None:
            applied = _vector(schema.actions, step.applied, "applied")
        _check_scalars(step)
        forecast = forecast if schema.forecasts.size else None
        return Reading(step, state, forecast, applied, constants, measurement)

    def add_history(self, reading: Reading, memory: Memory) -> None:
        """Complete a state that came without its history."""
        history = self._schema.history
        if history and len(reading.state) < self._schema.states.size:
            reading.state = with_history(history, reading.state, memory, reading.previous)

    def _measurement(self, step: Step) -> Array:
        name, sensors = self._schema.name, self._schema.measurements
        if not sensors.size:
            raise InputError("measurement", f"{name!r} declares none; send its `state`")
        if step.state is not None or step.measurement is None:
            reason = f"{name!r} takes a `measurement` ({', '.join(sensors)}), and no `state`"
            raise InputError("measurement" if step.state is None else "state", reason)
        # A gRPC message cannot tell an empty list from an empty dict.
        empty = isinstance(step.measurement, np.ndarray) and not step.measurement.size
        return sensors.partial({} if empty else step.measurement)

    def played(self, step: Step) -> Array | None:
        """Return the checked action of a resent step."""
        if not step.episode:
            raise InputError("episode", "is missing from a resent step")
        if not -1 <= step.theta_version < 2**31:
            raise InputError("theta_version", f"{step.theta_version} is out of range")
        if step.end:
            return None
        if step.source not in STORED_SOURCES:
            raise InputError("source", f"expected one of {', '.join(STORED_SOURCES)}")
        return self._schema.actions.vector(step.action)

    def entry(
        self,
        episode: Episode,
        reading: Reading,
        action: Array | None,
        source: str,
        version: int,
    ) -> Entry:
        step, forecast, whole = reading.step, reading.forecast, b""
        key = (episode.key, step.episode, step.number, step.time or time.time())
        fields: tuple = (
            *key,
            version,
            STORED_SOURCES.get(source, Source.MPC),
            step.end,
            reading.state,
            self._no_action if action is None else action,
            self._no_action if reading.previous is None else reading.previous,
            math.nan if step.cost is None else step.cost,
            self._no_forecast if forecast is None else forecast[0],
            NOTHING if reading.constants is None else reading.constants,
        )
        if reading.measurement is not None:
            fields += (reading.measurement,)
        if forecast is not None and len(forecast) > 1:
            rows = forecast.take(self._stages, axis=0, mode="clip")
            whole = _pack((*key, rows), self._forecast_record)
        return Entry(episode, step.number, _pack(fields, self._record), whole)


def _vector(fields: Fields, values: Values, field: str) -> Array:
    """Check a vector. numpy's own tests would take as long as a small solve."""
    plain = type(values) is np.ndarray and values.shape == (fields.size,)
    if plain and math.isfinite(sum(values.tolist())):
        return values
    return fields.vector(values, field=field)


def _pack(fields: tuple, dtype: np.dtype) -> bytes:
    record = np.zeros(1, dtype)  # zeros, so that padding holds nothing of this process
    record[0] = fields
    return record.tobytes()


def _check_scalars(step: Step) -> None:
    for field, value in (("cost", step.cost), ("time", step.time)):
        if value is not None and not math.isfinite(value):
            raise InputError(field, f"is {value}")
    for field, value in (("episode", step.episode), ("number", step.number)):
        if not 0 <= value < EPISODES:
            raise InputError(field, f"expected a whole number below 2^53, got {value}")
    if not End.NO <= step.end <= End.TERMINAL:
        raise InputError("end", f"unknown value {step.end}")
