"""One kind of node: its fields, and the problem's functions in terms of them.

Multipliers are divided by the node's weight, so that they do not vanish along a discounted
horizon. The node's Lagrangian is

    cost(z) + μᵀh(z) + γ [ λᵀ(next(z) − y) + μ_yᵀh_y(y) ],    z = (x, u).
"""

import casadi as ca

from mpcloop.engine.kernels.contract import FIRST_MAXIMUM, OF_VALUE, Cell
from mpcloop.engine.kernels.expressions import (
    head,
    join,
    only_if,
    tail,
)
from mpcloop.engine.kernels.memory import Area, Field
from mpcloop.engine.kernels.rows import Assignments, Rows, ordered
from mpcloop.engine.kernels.shared import Shared
from mpcloop.problem import RowKind, Stage
from mpcloop.problem.symbols import holds


class Node:
    def __init__(self, stage: Stage, shared: Shared) -> None:
        self.shared, self.actions, self.discount = shared, stage.actions, shared.discount
        self.area = Area()
        self.matrices = (
            Area(chunk=shared.chunk, behind=self.area) if shared.chunk > 1 else self.area
        )
        sizes = stage.function.numel_in
        self.nx, self.nu, self.ny = sizes("x"), sizes("u"), sizes("y")
        self.nz = self.nx + self.nu

        # The driver fills these. `live` is 0 in lanes that only pad a block.
        self.live, self.weight, self.wobble = self.vector(1), self.vector(1), self.vector(1)
        self.marks = self.vector(sizes("marks"))
        self.p, self.p_next = self.vector(sizes("p")), self.vector(sizes("p"))
        self.seed = self.vector(self.nz)
        self.x, self.u = self.vector(self.nx), self.vector(self.nu)
        self.y, self.lam = self.vector(self.ny), self.vector(self.ny)
        self.z = join(self.x.column, self.u.column)
        inputs = {name: getattr(self, name).column for name in ("x", "u", "y", "p", "p_next")}
        self.given = stage.function(
            **inputs, marks=self.marks.column, theta=shared.theta.column, c=shared.constants.column
        )
        groups = [
            ordered(self.given["rows"], stage.kinds),
            ordered(self.given["next_rows"], stage.next_kinds),
        ]
        multipliers = [self.vector(len(kinds)) for _, kinds in groups]
        self.iterate_end = self.area.size
        self.own, self.following = (
            Rows(shared, self.area, h, kinds, variables, mu)
            for (h, kinds), variables, mu in zip(
                groups, (self.z, self.y.column), multipliers, strict=True
            )
        )
        self.groups = ((self.own, 1.0), (self.following, self.discount))

        self.cost, self.gradient = self.vector(1), self.vector(self.nz)
        self.over_size = self.vector(self.nx + self.actions)

        # These pass to and from the recursion.
        self.q, self.dz, self.k = (self.row(n) for n in (self.nz, self.nz, self.nu))
        self.defect, self.qy, self.dy, self.dlam, self.v, self.Pd = (
            self.row(self.ny) for _ in range(6)
        )

    def vector(self, size: int) -> Field:
        return self.shared.memory.vector(self.area, size)

    def row(self, size: int) -> Field:
        return self.shared.memory.vector(self.matrices, size)

    def matrix(self, pattern: ca.SX, symmetric: bool = False) -> Field:
        return self.shared.memory.like(self.matrices, pattern, lower=symmetric)

    @property
    def at_root(self) -> ca.SX:
        return self.marks.column[0]

    @property
    def pinned(self) -> ca.SX:
        return self.at_root * self.shared[Cell.PINNED] if self.actions else ca.SX(0)

    @property
    def dynamics_term(self) -> ca.SX:
        return self.discount * ca.dot(self.lam.column, self.given["next"])

    @property
    def lagrangian(self) -> ca.SX:
        """Without the term −γλᵀy, which is linear and free of parameters."""
        rows = (weight * ca.dot(rows.mu.column, rows.expression) for rows, weight in self.groups)
        return self.given["cost"] + self.dynamics_term + sum(rows)

    def sizes(self, z: ca.SX) -> ca.SX:
        """Return the size of each entry of z, or of y. Auxiliary variables get none."""
        known = min(z.numel(), self.nx + self.actions)
        size = ca.fmax(head(self.shared.size.column, known), OF_VALUE * ca.fabs(head(z, known)))
        return join(size, ca.SX.zeros(z.numel() - known))

    def row_sizes(self, rows: Rows, h: ca.SX, jacobian: ca.SX) -> ca.SX:
        return rows.sizes(h, jacobian, self.sizes(self.z if rows is self.own else self.y.column))

    def with_auxiliaries(self) -> ca.DM:
        auxiliaries = tail(self.u.column, self.actions)
        rows = self.own.expression.nonzeros()
        return ca.DM([holds(h, auxiliaries) for h in rows]) if rows else ca.DM(0, 1)

    def settled_by_pin(self) -> ca.SX:
        """1 for hard rows in which nothing is free once the action is pinned."""
        hard = self.own.of_kind(RowKind.BOUND, RowKind.FIRM, RowKind.HARD, RowKind.EQUAL)
        return ca.densify(hard * (1 - self.with_auxiliaries()) * self.pinned)

    def row_values(self, rows: Rows) -> ca.SX:
        """Rows that a pin has settled are made slack, so that they take no share of dQ/da."""
        if rows is not self.own or not rows.count:
            return rows.expression
        room = ca.fabs(rows.jacobian) @ self.sizes(self.z) + 1
        return ca.if_else(
            self.settled_by_pin(), (rows.of_kind(RowKind.EQUAL) - 1) * room, rows.expression
        )

    def report(self, **values: ca.SX) -> Assignments:
        """Fold this node's values into the shared sums and maxima of the same names."""
        return {
            self.shared.cells[cell]: self.folded(self.shared[cell], value, cell >= FIRST_MAXIMUM)
            for cell, value in ((Cell[name.upper()], ca.SX(v)) for name, v in values.items())
            if not value.is_zero()
        }

    def folded(self, so_far: ca.SX, value: ca.SX, maximum: bool = False) -> ca.SX:
        value = self.if_live(value)
        return ca.fmax(value, so_far) if maximum else so_far + value

    def if_live(self, value: ca.SX) -> ca.SX:
        return only_if(self.live.value, value) if self.shared.padded else value


def after(assignments: Assignments, later: Assignments) -> Assignments:
    """Fuse two kernels: `later` sees the fields as `assignments` leave them."""
    old = join(*(field.symbols for field in assignments))
    new = join(*(field.select(value) for field, value in assignments.items()))
    values = ca.substitute([ca.SX(value) for value in later.values()], [old], [new])
    return assignments | dict(zip(later, values, strict=True))
