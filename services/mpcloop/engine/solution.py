"""What a solve returns: views of the driver's flat results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpcloop.engine.driver import tables
from mpcloop.engine.driver.tables import SOLVED, STATUS, STATUSES
from mpcloop.engine.inputs import weights
from mpcloop.engine.topology import Topology
from mpcloop.problem import Array, Model

_STATUS_ARRAY = np.array(STATUSES, object)


@dataclass(frozen=True, eq=False)
class Index:
    """Where things are in one problem's result and in a row of its gradients."""

    shape: tuple[int]
    gradient_rows: int
    states: NDArray[np.int64]  # (N + 1, states), along the likeliest path
    actions: NDArray[np.int64]  # (N, actions)
    action: slice
    by_theta: slice
    by_state: slice
    by_carried: slice  # the part of the engine's state that holds earlier actions
    by_action: slice
    remembered: NDArray[np.int64]
    forecasts: int
    columns: int  # of the engine's forecast, which may hold more
    by_sent: Array | None = None  # the state's slopes, where its history was left to the default

    @staticmethod
    def of(model: Model, topology: Topology, offsets: NDArray[np.int64]) -> "Index":
        schema, sizes = model.schema, model.program.stage.function.numel_in
        states, actions, theta = schema.states.size, schema.actions.size, schema.theta.size
        nodes, ends = (offsets[path] for path in topology.likeliest_path())
        return Index(
            shape=(int(offsets[-1]),),
            gradient_rows=1 + actions,
            states=np.append(tables.STATE, ends + sizes("u"))[:, None] + np.arange(states),
            actions=nodes[:, None] + np.arange(actions),
            action=slice(int(nodes[0]), int(nodes[0]) + actions),
            by_theta=slice(0, theta),
            by_state=slice(theta, theta + states),
            by_carried=slice(theta + states, theta + states + len(model.program.remembered)),
            by_action=slice(theta + sizes("x"), theta + sizes("x") + actions),
            remembered=model.program.remembered,
            forecasts=schema.forecasts.size,
            columns=sizes("p"),
        )

    def gradient_columns(self, forecast_rows: int) -> int:
        return self.by_action.stop + forecast_rows * self.columns


@dataclass(frozen=True, eq=False)
class Product:
    """The gradient of a weighted sum of a solution's value and plan, by each of its inputs."""

    theta: Array
    state: Array
    forecast: Array
    action: Array  # the pinned one
    previous_action: Array
    ok: Any
    degenerate: Any


class Solution:
    """The answer to one problem. In a batch, every field has a leading axis.

    After a failure the action is finite and inside its bounds but means nothing, and the value
    and the gradients are NaN.
    """

    __slots__ = ("_gradients", "_index", "_pinned", "_result")

    def __init__(self, index: Index, result: Array, gradients: Array | None, pinned: bool) -> None:
        self._index, self._result, self._gradients, self._pinned = index, result, gradients, pinned

    def __getitem__(self, samples: Any) -> "Solution":
        """Pick samples of a batch."""
        if self._result.ndim == 1:
            raise TypeError("only the solution of a batch can be indexed")
        gradients = None if self._gradients is None else self._gradients[samples]
        result = np.ascontiguousarray(self._result[samples])  # as a warm start must be
        return Solution(self._index, result, gradients, self._pinned)

    def __repr__(self) -> str:
        if self._result.ndim > 1:
            return f"<Solution: {self.ok.sum()} of {len(self._result)} solved>"
        return f"<Solution: {self.status}, action {self.action}, value {self.value:.6g}>"

    @property
    def ok(self) -> Any:
        result = self._result
        return result.item(STATUS) == SOLVED if result.ndim == 1 else result[:, STATUS] == SOLVED

    @property
    def status(self) -> Any:
        return _STATUS_ARRAY[self._header(STATUS, int)]

    @property
    def action(self) -> Array:
        return self._result[..., self._index.action].copy()

    @property
    def value(self) -> Any:
        """V, or Q where the action was given."""
        return self._header(tables.VALUE, float)

    @property
    def states(self) -> Array:
        return self._picked(self._index.states)

    @property
    def actions(self) -> Array:
        return self._picked(self._index.actions)

    @property
    def iterations(self) -> Any:
        return self._header(tables.ITERATIONS, int)

    @property
    def retried(self) -> Any:
        """Whether the warm start failed, so that this is the answer from a cold one."""
        return self._header(tables.RETRIED, bool)

    @property
    def cost_scale(self) -> Any:
        """How much one stage's cost changes over the variables' ranges."""
        return self._header(tables.COST_SCALE, float)

    @property
    def degenerate(self) -> Any:
        """Whether the solution has no derivative here, or sits too near a point that has none."""
        self._rows()
        return self._header(tables.DEGENERATE, bool) | (self._header(STATUS, int) != SOLVED)

    @property
    def dvalue_dtheta(self) -> Array:
        return self._rows()[..., 0, self._index.by_theta]

    @property
    def dvalue_dstate(self) -> Array:
        return self._by_state(self._rows()[..., 0, self._index.by_state])

    @property
    def dvalue_dprevious(self) -> Array:
        return self._by_previous(self._rows()[..., 0, :])

    @property
    def dvalue_dforecast(self) -> Array:
        return self._by_forecast(self._rows()[..., 0, :])

    @property
    def dvalue_daction(self) -> Array:
        """dQ/da. It is zero where no action was given, since V does not depend on one."""
        return self._rows()[..., 0, self._index.by_action] * self._pinned

    @property
    def daction_dtheta(self) -> Array:
        return self._rows()[..., 1:, self._index.by_theta]

    @property
    def daction_dstate(self) -> Array:
        return self._by_state(self._rows()[..., 1:, self._index.by_state])

    @property
    def daction_dprevious(self) -> Array:
        return self._by_previous(self._rows()[..., 1:, :])

    @property
    def daction_dforecast(self) -> Array:
        """Its shape is (actions, rows as given, forecasts)."""
        return self._by_forecast(self._rows()[..., 1:, :])

    def product(self, dvalue: Any = 0.0, daction: Any = 0.0) -> Product:
        """Differentiate dvalue·value + daction·action, from the gradients that are at hand."""
        leading, size = self._result.shape[:-1], self._index.gradient_rows - 1
        dvalue = weights(dvalue, leading, "dvalue")
        daction = np.zeros((*leading, size)) + weights(daction, (*leading, size), "daction")
        seeded = np.einsum("...i,...ij->...j", daction, self._rows()[..., 1:, :])
        return self._product(seeded, dvalue, 0.0, daction, True)

    def _product(
        self, seeded: Array, by_value: Array, by_state: Any, by_action: Array, ok: Any
    ) -> Product:
        """Add the value's row to the plan's. The state and a pinned action are in the plan."""
        index, row = self._index, by_value[..., None] * self._rows()[..., 0, :] + seeded
        return Product(
            theta=row[..., index.by_theta],
            state=self._by_state(row[..., index.by_state] + by_state),
            forecast=self._by_forecast(row),
            action=(row[..., index.by_action] + by_action) * self._pinned,
            previous_action=self._by_previous(row),
            ok=self.ok & ok,
            degenerate=self.degenerate,
        )

    def _picked(self, places: NDArray[np.int64]) -> Array:
        return self._result[places] if self._result.ndim == 1 else self._result[:, places]

    def _header(self, entry: int, kind: type) -> Any:
        result = self._result
        return kind(result.item(entry)) if result.ndim == 1 else result[:, entry].astype(kind)

    def _rows(self) -> Array:
        if self._gradients is None:
            raise AttributeError("this needs a solve with gradients=True")
        return self._gradients

    def _by_state(self, slopes: Array) -> Array:
        return slopes if self._index.by_sent is None else slopes @ self._index.by_sent

    def _by_previous(self, rows: Array) -> Array:
        index = self._index
        result = np.zeros_like(rows[..., index.by_action])
        result[..., index.remembered] = rows[..., index.by_carried]
        return result

    def _by_forecast(self, rows: Array) -> Array:
        flat, columns = rows[..., self._index.by_action.stop :], self._index.columns
        by_row = flat.reshape((*flat.shape[:-1], flat.shape[-1] // max(columns, 1), columns))
        return by_row[..., : self._index.forecasts]
