"""Evenly spaced nodes over the states. Values are multilinear between them, and level beyond."""

import math
from collections.abc import Callable, Mapping
from itertools import product
from numbers import Real
from typing import Any

import numba
import numpy as np
from scipy import signal

from mpcloop.dp.laws import Law, by_entry
from mpcloop.problem import Array, InputError, Schema, whole_number

QUANTILES = 20_000  # that stand for a distribution


class Lattice:
    def __init__(self, schema: Schema, ranges: Any) -> None:
        if not isinstance(ranges, Mapping):
            raise InputError("states", "expected {NAME: (low, high, points), ...}")
        entries = zip(schema.states.labels, by_entry(schema.states, ranges, "states"), strict=True)
        low, high, counts = zip(*(_range(*entry) for entry in entries), strict=True)
        self.shape, self.size = counts, math.prod(counts)
        self.low, self.high = np.array(low, float), np.array(high, float)
        self.wraps = schema.periodic & np.isclose(self.high - self.low, 2 * np.pi, rtol=1e-3)
        # The two ends of a whole turn are one node.
        self.high[self.wraps] = (self.low + 2 * np.pi * (1 - 1 / np.array(counts, float)))[
            self.wraps
        ]
        self.spacing = (self.high - self.low) / (np.array(counts, float) - 1)

    @property
    def axes(self) -> list[Array]:
        return [np.linspace(*axis) for axis in zip(self.low, self.high, self.shape, strict=True)]

    def nodes(self) -> Array:
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1).reshape(self.size, -1)

    def interpolate(self, values: Array, points: Array) -> Array:
        flat = np.ascontiguousarray(points).reshape(-1, len(self.shape))
        found = _interpolate(values.ravel(), self.shape, self.low, self.spacing, self.wraps, flat)
        return found.reshape(points.shape[:-1])

    def expectation(self, noise: Law) -> tuple[Array, Callable[[Array], Array]]:
        """Return the noise's mean, and a map from V to E[V(node + noise − mean)]."""
        points = noise.points(QUANTILES)
        mean = points.mean(axis=0)
        offsets = (points - mean) / self.spacing
        reach = np.array(self.shape)
        offsets = np.where(self.wraps, (offsets + reach / 2) % reach - reach / 2, offsets)
        offsets = np.clip(offsets, -reach, reach)
        parts = [offsets * axis for axis in np.eye(len(mean))] if noise.independent else [offsets]
        stencils = [_stencil(part) for part in parts if part.any()]

        def expect(values: Array) -> Array:
            values = values.reshape(self.shape)
            for stencil in stencils:
                values = signal.fftconvolve(
                    self._padded(values, stencil), np.flip(stencil), "valid"
                )
            return values.ravel()

        return mean, expect

    def _padded(self, values: Array, stencil: Array) -> Array:
        for axis, width in enumerate(stencil.shape):
            places = np.arange(-(width // 2), self.shape[axis] + width // 2)
            values = values.take(places, axis, mode="wrap" if self.wraps[axis] else "clip")
        return values


def _range(label: str, given: Any) -> tuple[float, float, int]:
    if not (isinstance(given, tuple | list) and len(given) == 3):
        raise InputError("states", f"{label}: expected (low, high, points), got {given!r:.60}")
    low, high, points = given
    if not (all(isinstance(end, Real) for end in (low, high)) and 0 < high - low < math.inf):
        raise InputError("states", f"{label}: expected finite ends, the low one first")
    return float(low), float(high), whole_number(points, f"states.{label}.points", 2)


def _stencil(offsets: Array) -> Array:
    """Share each point among the nodes around it: exact, for values that are multilinear."""
    radius = np.ceil(np.abs(offsets).max(axis=0)).astype(int)
    below = np.floor(offsets).astype(int)
    stencil = np.zeros(2 * radius + 1)
    for corner in product((0, 1), repeat=len(radius)):
        weights = np.prod(1 - np.abs(offsets - below - corner), axis=1) / len(offsets)
        np.add.at(stencil, tuple(np.minimum(below + corner + radius, 2 * radius).T), weights)
    return stencil


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _interpolate(
    values: Array, shape: tuple, low: Array, spacing: Array, wraps: np.ndarray, points: Array
) -> Array:
    size = len(shape)  # known when compiling, so the loops over it unroll
    found, shares, strides = np.empty(len(points)), np.empty(size), np.empty(size, np.int64)
    corners = np.empty(1 << size)
    for row in range(len(points)):
        origin, stride = 0, 1
        for axis in range(size - 1, -1, -1):
            count, place = shape[axis], (points[row, axis] - low[axis]) / spacing[axis]
            place = place % count if wraps[axis] else min(place, count - 1)
            place = place if place > 0 else 0.0  # NaN too
            node = min(int(place), count - 1 if wraps[axis] else count - 2)
            shares[axis] = place - node
            strides[axis] = stride if node + 1 < count else -node * stride
            origin, stride = origin + node * stride, stride * count
        for corner in range(1 << size):
            index = origin
            for axis in range(size):
                index += (corner >> axis & 1) * strides[axis]
            corners[corner] = values[index]
        for axis in range(size - 1, -1, -1):
            for corner in range(1 << axis):
                corners[corner] += shares[axis] * (corners[corner + (1 << axis)] - corners[corner])
        found[row] = corners[0]
    return found
