"""Look-up tables, as tensor-product splines that continue straight beyond their grids."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem.calls import lookup
from mpcloop.problem.errors import ProblemError, as_problem_error
from mpcloop.problem.fields import Array, numbers

CORNER = 1e-3  # of a cell: how widely a linear table is rounded, so that a minimum can lie there
MOST_AXES = 4


class _Axis:
    def __init__(self, knots: Array, degree: int) -> None:
        self.degree, self.count = degree, len(knots) - degree - 1
        self._low, self._high, self._knot = knots[degree], knots[self.count], lookup(knots)
        self._halvings = int(self.count - degree - 1).bit_length()
        self._start = lookup(np.pad(knots[: self.count], (0, self.count), constant_values=1e100))

    def basis(self, x: ca.SX) -> tuple[ca.SX, list[ca.SX]]:
        """Return the first coefficient that counts at x, and the weights from there on."""
        inside = ca.if_else(x < self._low, self._low, ca.if_else(x > self._high, self._high, x))
        span = ca.SX(self.degree)
        for power in reversed(range(self._halvings)):
            span += 2**power * (inside >= self._start(span + 2**power))
        knots = {k: self._knot(span + k) for k in range(1 - self.degree, self.degree + 1)}
        t = ca.SX.sym("t")
        weights = [ca.SX(1)]
        for order in range(1, self.degree + 1):  # de Boor's recursion
            rises = [
                (t - knots[k - order]) / (knots[k] - knots[k - order]) for k in range(1, order + 1)
            ]
            up = [weight * rise for weight, rise in zip(weights, rises, strict=True)]
            down = [weight - part for weight, part in zip(weights, up, strict=True)]
            weights = [a + b for a, b in zip([*down, 0], [0, *up], strict=True)]
        continued = ca.vertcat(*weights) + ca.jacobian(ca.vertcat(*weights), t) * (x - inside)
        return span - self.degree, ca.vertsplit(ca.densify(ca.substitute(continued, t, inside)))


class Table:
    """Call it with one expression for each axis, or with a vector of them."""

    def __init__(self, knots: Sequence[Array], degrees: Sequence[int], coefficients: Array) -> None:
        self._axes = [_Axis(*axis) for axis in zip(knots, degrees, strict=True)]
        self._strides = [stride // 8 for stride in np.empty(coefficients.shape).strides]
        self._coefficient = lookup(coefficients.ravel())

    def __call__(self, *inputs: Any) -> ca.SX:
        point = ca.SX(ca.vertcat(*inputs))
        if point.numel() != len(self._axes):
            raise ProblemError(f"the table takes {len(self._axes)} inputs, not {point.numel()}")
        firsts, bases = zip(*(a.basis(point[i]) for i, a in enumerate(self._axes)), strict=True)
        corner, value = ca.dot(ca.vertcat(*firsts), ca.DM(self._strides)), ca.SX(0)
        for steps in product(*(range(len(basis)) for basis in bases)):
            weight = ca.SX(1)
            for basis, step in zip(bases, steps, strict=True):
                weight *= basis[step]
            value += weight * self._coefficient(corner + int(np.dot(steps, self._strides)))
        return value


def table(grids: Any, values: Any, method: str = "cubic") -> Table:
    """Interpolate `values`, which have one axis for each of the rising `grids`.

    A single grid may be given by itself. `method` is "cubic" or "linear".
    """
    from scipy.interpolate import make_interp_spline  # slow to import, and seldom needed

    axes, coefficients = _checked(grids, values, method)
    all_knots, degrees = [], []
    for axis, grid in enumerate(axes):
        degree = 1 if method == "linear" else min(3, len(grid) - 1)
        spline = make_interp_spline(grid, coefficients, degree, axis=axis)
        knots, coefficients = spline.t, np.moveaxis(spline.c, 0, axis)
        if method == "linear":  # a quadratic spline that is straight but for the corners
            reach = CORNER * np.minimum(np.diff(grid)[:-1], np.diff(grid)[1:])
            corners = np.column_stack([grid[1:-1] - reach, grid[1:-1] + reach]).ravel()
            knots, degree = np.concatenate([grid[[0, 0, 0]], corners, grid[[-1, -1, -1]]]), 2
            coefficients = spline((knots[1:-2] + knots[2:-1]) / 2)
        all_knots.append(knots)
        degrees.append(degree)
    return Table(all_knots, degrees, coefficients)


def _checked(grids: Any, values: Any, method: str) -> tuple[list[Array], Array]:
    if method not in ("cubic", "linear"):
        raise ProblemError(f"a table's method is 'cubic' or 'linear', not {method!r}")
    with as_problem_error():
        array = numbers(values, "a table's values")
        single = array.ndim == 1 and np.ndim(grids[0]) == 0
        axes = [numbers(grid, "a table's grid") for grid in ([grids] if single else grids)]
    if [grid.shape for grid in axes] != [(n,) for n in array.shape] or len(axes) > MOST_AXES:
        sizes = tuple(grid.size for grid in axes)
        raise ProblemError(
            f"a table has up to {MOST_AXES} grids, and its values have their sizes; "
            f"these grids have {sizes}, and the values {array.shape}"
        )
    if not all(len(g) > 1 and np.isfinite(g).all() and (np.diff(g) > 0).all() for g in axes):
        raise ProblemError("each grid of a table must rise, over two points or more")
    if not np.isfinite(array).all():
        raise ProblemError("a table's values must be finite")
    return axes, array
