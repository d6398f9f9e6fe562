"""A unit cube of a few dimensions in θ, for searches that pay for each point with plant time."""

from dataclasses import dataclass

import numpy as np

from mpcloop.learning.space import Space, entries, limit_noise, tiers
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, Role, Schema

DIMENSIONS = 4  # further tiers of θ are added while they fit
MOST_DIMENSIONS = 8
WIDEST_MARGIN = 4.0  # deviations of a disturbance
REACH = 2.0  # units of `Space`, either way
EDGE = 0.15  # of a side


@dataclass(frozen=True, eq=False)
class Box:
    """θ = fitted model + corner + point·sides. All back-offs share one side."""

    schema: Schema
    corner: Array
    sides: Array  # (size, nθ)

    @classmethod
    def around(cls, twin: Twin, theta: Array) -> "Box":
        schema, noise = twin.equations.schema, limit_noise(twin)
        corner = np.where(noise > 0, 0, theta)
        sides = [WIDEST_MARGIN * noise] if noise.any() else []
        middle = schema.project_theta(corner + WIDEST_MARGIN / 2 * noise)
        skipped = entries(schema, Role.BACKOFF, Role.STAGE_HESSIAN, Role.TERMINAL_HESSIAN)
        for tier in tiers(schema):
            chosen = np.setdiff1d(tier, skipped)
            if len(sides) >= DIMENSIONS or not len(chosen):
                continue
            space = Space.around(twin, middle, chosen, twin.data.spread(64))
            ranges = _ranges(schema, space)[: MOST_DIMENSIONS - len(sides)]
            for entry, low, high in ranges:
                corner[entry] = low
                sides.append((high - low) * (np.arange(len(theta)) == entry))
        return cls(schema, corner - twin.fit.theta, np.reshape(sides, (len(sides), len(theta))))

    @property
    def size(self) -> int:
        return len(self.sides)

    def theta(self, point: Array, fitted: Array) -> Array:
        return self.schema.project_theta(fitted + self.corner + point @ self.sides)

    def grown(self, point: Array, fitted: Array) -> "Box":
        """Double each side at whose end the point lies, where the bounds of θ leave room."""
        corner, sides = self.corner.copy(), self.sides.copy()
        for i in np.flatnonzero(np.abs(point - 0.5) > 0.5 - EDGE):
            outward = np.sign(point[i] - 0.5) * self.sides[i]
            far = self.theta(point, fitted) + outward
            if ((self.schema.theta_lower <= far) & (far <= self.schema.theta_upper)).all():
                corner += np.minimum(outward, 0)
                sides[i] *= 2
        return Box(self.schema, corner, sides)

    def point(self, theta: Array, fitted: Array) -> Array | None:
        """Return where a θ lies, if it differs from one in the box by no more than its model."""
        offset = theta - fitted - self.corner
        point = np.clip(self.sides @ offset / (self.sides**2).sum(axis=1), 0, 1)
        return (
            point
            if np.isclose(self.theta(point, fitted), theta)[~self.schema.in_dynamics].all()
            else None
        )


def _ranges(schema: Schema, space: Space) -> list[tuple[int, float, float]]:
    """A declared learnable outside the model is searched over its bounds, if it has two."""
    found = []
    for entry, scale in zip(space.entries, space.scales, strict=True):
        low, high = schema.theta_lower[entry], schema.theta_upper[entry]
        if schema.in_dynamics[entry] or np.isinf(high - low):
            centre = space.centre[entry]
            low, high = max(low, centre - REACH * scale), min(high, centre + REACH * scale)
        found.append((entry, low, high))
    return found
