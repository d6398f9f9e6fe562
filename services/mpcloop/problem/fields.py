"""Named scalars, vectors and matrices, laid out as one flat vector in declaration order."""

import math
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpcloop.problem.errors import InputError

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Shape = tuple[int, ...]


def numbers(value: Any, field: str) -> Array:
    """Return `value` as an array of floats. Text is refused, even where it spells a number."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(field, "its rows differ in length") from None
    if array.dtype.kind not in "fiub":
        raise InputError(field, f"expected numbers, got {value!r:.60}")
    return array.astype(np.float64, copy=False)


def whole_number(value: Any, field: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(field, f"expected a whole number of at least {least}, got {value!r:.60}")
    return int(value)


def checked_discount(value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError("discount", f"expected a number in (0, 1], got {value!r:.60}")
    return float(value)


class Fields:
    """The layout of a state, an action, a forecast row, the constants or θ. Matrices go by rows."""

    def __init__(self, kind: str, shapes: Mapping[str, Shape]) -> None:
        self.kind, self.shapes = kind, dict(shapes)
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, shape in shapes.items():
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    @property
    def labels(self) -> list[str]:
        """One label for each entry: `room`, `x[0]`, `A[1,0]`."""
        return [
            f"{name}[{','.join(map(str, index))}]" if shape else name
            for name, shape in self.shapes.items()
            for index in np.ndindex(shape)
        ]

    def named(self, flat: Array) -> dict[str, Any]:
        """Split the last axis by name, into plain floats and lists."""
        if flat.ndim == 1 and not any(self.shapes.values()):
            return dict(zip(self.shapes, flat.tolist(), strict=True))
        return {
            name: flat[..., self.slices[name]].reshape(flat.shape[:-1] + shape).tolist()
            for name, shape in self.shapes.items()
        }

    def vector(self, value: Any, default: Array | None = None, field: str | None = None) -> Array:
        """Return one checked, flat vector. Names missing from a dict come from `default`."""
        field = field or self.kind
        if value is None and self.size == 0:
            return np.zeros(0)
        flat = self.table(value, 0, default, field)
        if flat.ndim != 1:
            raise InputError(field, f"expected {self._expected()}, got shape {flat.shape}")
        return flat

    def partial(self, value: Any, axes: int = 0) -> Array:
        """Like `table`, but an entry may be missing: left out, None or NaN. It comes back NaN."""
        if isinstance(value, Mapping):
            parts = {name: _none_as_nan(part) for name, part in value.items() if part is not None}
            flat = self._gather(parts, axes, np.full(self.size, np.nan), self.kind)
        else:
            flat = self._shaped(numbers(_none_as_nan(value), self.kind), axes, self.kind)
        if np.count_nonzero(infinite := np.isinf(flat)):
            *row, column = np.argwhere(infinite)[0]
            raise InputError(self.kind, f"{self.labels[column]} is {flat[*row, column]}")
        return np.ascontiguousarray(flat)

    def table(
        self, value: Any, axes: int, default: Array | None = None, field: str | None = None
    ) -> Array:
        """Return checked vectors along the last axis, behind at most `axes` leading axes."""
        field = field or self.kind
        if value is None:
            if default is None:
                raise InputError(field, f"is missing: expected {self._expected()}")
            return default
        if not isinstance(value, (np.ndarray, list)) and isinstance(value, Mapping):  # it is slow
            flat = self._gather(value, axes, default, field)
        else:
            flat = self._shaped(numbers(value, field), axes, field)
        finite = np.isfinite(flat)
        if np.count_nonzero(finite) < flat.size:  # quicker than `all`
            *row, column = np.argwhere(~finite)[0]
            where = f" in row {', '.join(map(str, row))}" if row else ""
            raise InputError(field, f"{self.labels[column]} is {flat[*row, column]}{where}")
        return np.ascontiguousarray(flat)

    def _shaped(self, array: Array, axes: int, field: str) -> Array:
        if array.shape[-1:] == (self.size,) and array.ndim <= axes + 1:
            return array
        if self.size == 1 and array.ndim <= axes and array.shape[-1:] != (1,):
            return array[..., None]
        if array.shape == (self.size, 1):  # a column, as CasADi returns
            return array[:, 0]
        raise InputError(field, f"expected {self._expected()}, got shape {array.shape}")

    def _gather(self, parts: Mapping, axes: int, default: Array | None, field: str) -> Array:
        for name in parts:
            if name not in self.shapes:
                raise InputError(field, f"unknown name {name!r:.60}; expected {self._expected()}")
        columns = []
        for name, shape in self.shapes.items():
            if name in parts:
                columns.append(_column(parts[name], shape, axes, f"{field}.{name}"))
            elif default is None:
                raise InputError(field, f"{name!r} is missing")
            else:
                columns.append(default[self.slices[name]])
        try:
            leading = np.broadcast_shapes(*(column.shape[:-1] for column in columns))
        except ValueError:
            rows = {name: c.shape[:-1] for name, c in zip(self, columns, strict=True)}
            raise InputError(field, f"its parts differ in length: {rows}") from None
        flat = np.empty((*leading, self.size))
        for place, column in zip(self.slices.values(), columns, strict=True):
            flat[..., place] = column
        return flat

    def _expected(self) -> str:
        names = ", ".join(self.shapes) or "the problem declares none"
        return f"{self.size} number{'s' * (self.size != 1)} ({names})"


def _none_as_nan(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_none_as_nan(entry) for entry in value]
    return np.nan if value is None else value


def _column(value: Any, shape: Shape, axes: int, field: str) -> Array:
    array, size = numbers(value, field), math.prod(shape)
    leading = array.ndim - len(shape)
    if 0 <= leading <= axes and array.shape[leading:] == shape:
        return array.reshape((*array.shape[:leading], size))
    if array.size == size and array.ndim <= 1:
        return array.reshape(size)
    if array.shape[1:] == (1,) and len(shape) < 2:  # a column, as CasADi returns
        return _column(array[:, 0], shape, axes, field)
    expected = f"shape {shape}" if shape else "a number"
    raise InputError(field, f"expected {expected}, got shape {array.shape}")
