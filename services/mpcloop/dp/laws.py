"""A random vector as users declare it: one SciPy distribution for each entry, or samples."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from mpcloop.problem import Array, Fields, InputError


def by_entry(fields: Fields, given: Mapping, field: str, default: Any = None) -> list[Any]:
    """Spread values by name over the entries. A vector takes one value, or a list of them."""
    for name in given:
        if name not in fields.shapes:
            raise InputError(field, f"unknown name {name!r:.60}; expected {', '.join(fields)}")
    entries: list[Any] = []
    for name, place in fields.slices.items():
        size, value = place.stop - place.start, given.get(name, default)
        if value is None:
            raise InputError(field, f"{name!r} is missing")
        listed = isinstance(value, list) and (bool(fields.shapes[name]) or len(value) == 1)
        if listed and len(value) != size:
            raise InputError(field, f"{name!r} has {size} entries, but {len(value)} are given")
        entries += value if listed else [value] * size
    return entries


def noise_law(fields: Fields, given: Any) -> "Law":
    """States that a dict leaves out have no noise. A bare number might be meant as a deviation."""
    for part in by_entry(fields, given, "noise", 0.0) if isinstance(given, Mapping) else ():
        if isinstance(part, Real) and part != 0:
            raise InputError("noise", f"{part} is no noise; write scipy.stats.norm(0, {part})")
    return Law(fields, given, "noise", 0.0)


class Law:
    """`given` is samples (K, n), or a dict by name of independent distributions and numbers."""

    def __init__(self, fields: Fields, given: Any, field: str, default: Any = None) -> None:
        self._field, self.independent = field, isinstance(given, Mapping)
        if not self.independent:
            self._samples = np.atleast_2d(fields.table(given, 1, field=field))
            if not len(self._samples):
                raise InputError(field, "there are no samples")
            return
        self._parts = by_entry(fields, given, field, default)
        for label, part in zip(fields.labels, self._parts, strict=True):
            if not (isinstance(part, Real) or hasattr(part, "ppf")):
                expected = "a number, or a distribution such as scipy.stats.norm(0, 0.1)"
                raise InputError(field, f"{label}: expected {expected}, got {part!r:.60}")

    def points(self, count: int) -> Array:
        """Return equally likely points. Independent entries are sorted: `count` quantiles each."""
        if not self.independent:
            return self._samples
        levels = (np.arange(count) + 0.5) / count
        columns = [np.full(count, p) if isinstance(p, Real) else p.ppf(levels) for p in self._parts]
        if not np.isfinite(columns).all():
            raise InputError(self._field, "it gives NaN or infinity; is a scale zero or negative?")
        return np.transpose(columns).astype(float)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Draw in strata, so that the draws' own law is as near the true one as can be."""
        points = self.points(count)
        if self.independent:
            return rng.permuted(points, axis=0)
        return points[rng.permutation(np.resize(rng.permutation(len(points)), count))]
