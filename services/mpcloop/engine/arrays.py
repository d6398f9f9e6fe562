"""Array helpers that take a microsecond where numpy's general ones take several."""

import numpy as np

from mpcloop.problem import Array

NOTHING = np.zeros(0)


def finite(array: Array) -> bool:
    return False not in np.isfinite(array).tobytes()  # a byte for each entry


def side_by_side(*parts: Array) -> Array:
    """Join along the last axis into a new array, broadcasting the other axes."""
    shapes = [part.shape[:-1] for part in parts if part.ndim > 1]
    if not shapes:
        return np.concatenate(parts)
    leading = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
    whole, start = np.empty((*leading, sum(part.shape[-1] for part in parts))), 0
    for part in parts:
        whole[..., start : start + part.shape[-1]] = part
        start += part.shape[-1]
    return whole
