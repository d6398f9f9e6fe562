"""Differences between quantities of which some are angles."""

import numpy as np

from mpcloop.problem import Array, Mask


def short_way(difference: Array, angles: Mask) -> Array:
    """Take the short way round in the entries of the last axis that are angles."""
    return np.where(angles, (difference + np.pi) % (2 * np.pi) - np.pi, difference)
