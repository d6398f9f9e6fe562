"""The recursion that solves the Newton system of `newton`, node by node.

Going up, it carries the cost-to-go ½ dxᵀP dx + vᵀdx and eliminates each node's actions, last to
first, which leaves du_a = −k_a − L_a · dz. Every pivot is positive exactly when the Hessian is
positive definite on the constraints. Going down, it carries dx.
"""

import casadi as ca

from mpcloop.engine.codegen.tape import Number, Tape
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.kernels.algebra import Algebra, Row, plus, times
from mpcloop.engine.kernels.contract import Cell, Mode
from mpcloop.engine.kernels.memory import Field
from mpcloop.engine.kernels.newton import Newton


class Riccati:
    def __init__(self, newton: Newton) -> None:
        self.newton, self.node, self.shared = newton, newton.node, newton.shared
        node = self.node
        self.P = node.matrix(ca.SX.sym("P", node.ny, node.ny), symmetric=True)
        self.L = [node.row(node.nx + a) for a in range(node.nu)]
        self.over_pivots = node.row(node.nu)

    def factor(self) -> Tape:
        """Factorise, and carry the right-hand side up as well."""
        m, node, newton = self._algebra(), self.node, self.newton
        tape, nx = m.tape, node.nx
        weighted = self._weighted_dynamics(m)

        def hessian(i: int) -> Row:
            return plus(newton.H.row(tape, i), newton.G.row(tape, i))

        pivot_rows: list[Row] = []
        m.product(
            node.nu,
            lambda a: hessian(nx + a),
            lambda a, j: newton.AB.at(tape, j, nx + a),
            weighted,
            lambda _, row: pivot_rows.append(row),
        )
        eliminators = self._eliminate(m, pivot_rows)

        def factor(i: int, j: int) -> Number:
            if j < node.ny:
                return newton.AB.at(tape, j, i)
            return -m.entry(pivot_rows[j - node.ny], i)

        def keep(i: int, row: Row) -> None:
            self.shared.P.store_row(tape, row, i)

        m.product(nx, hessian, factor, weighted + eliminators, keep)
        return self._carry_up(m)

    def backward(self) -> Tape:
        """Carry another right-hand side up."""
        return self._carry_up(self._algebra())

    def forward(self) -> Tape:
        m, node = self._algebra(), self.node
        tape, nx = m.tape, node.nx
        dx = self.shared.dx.row(tape)
        free = m.dots(node.k.row(tape), [row.row(tape) for row in self.L], dx)
        du: list[Number] = []
        for a, row in enumerate(self.L):
            du.append(-sum((row.at(tape, 0, nx + b) * du[b] for b in range(a)), m.entry(free, a)))
        dz = m.placed(dx, nx, du)
        node.dz.store_row(tape, dz)
        if node.ny:
            dy = m.dots(node.defect.row(tape), self._rows(tape, self.newton.AB), dz)
            self.shared.dx.store_row(tape, dy)
            node.dy.store_row(tape, dy)
            node.dlam.store_row(tape, m.symmetric_product(node.v.row(tape), self.P, dy))
        return tape

    def reach(self) -> Tape:
        """One step of how far the actions can move each state, which gives states a scale."""
        tape, node, shared = self._algebra().tape, self.node, self.shared
        spans = [shared.reach.at(tape, 0, j) for j in range(node.nx)]
        spans += [shared.size.at(tape, 0, node.nx + a) for a in range(node.actions)]

        def effect(i: int, j: int) -> Number:
            slope = self.newton.AB.at(tape, i, j)
            return (abs(slope) if isinstance(slope, float) else tape.apply("fabs", slope)) * spans[
                j
            ]

        if node.ny:
            reached = [sum(effect(i, j) for j in range(len(spans))) for i in range(node.ny)]
            shared.reach.store_row(tape, reached)
        return tape

    def _algebra(self) -> Algebra:
        return Algebra(Tape(1 if self.shared.mode is Mode.NODES else LANES), self.shared.chunk)

    def _rows(self, tape: Tape, matrix: Field) -> list[Row]:
        return [matrix.row(tape, i) for i in range(self.node.ny)]

    def _weighted_dynamics(self, m: Algebra) -> list[Row]:
        """Complete the cost-to-go of y, and return γ P AB."""
        tape, node, newton = m.tape, self.node, self.newton
        for i in range(node.ny):
            local = plus(newton.Hy.row(tape, i), newton.Gy.row(tape, i))
            self.P.store_row(tape, plus(self.shared.P.row(tape, i), local), i)
        if node.ny:
            pushed = m.symmetric_product(m.zeros(node.ny), self.P, node.defect.row(tape))
            node.Pd.store_row(tape, pushed)
        tape.cut()
        product = self._by_columns if self._is_sparse() else self._by_rows
        return [times(row, node.discount) for row in product(m)]

    def _is_sparse(self) -> bool:
        """Whether skipping AB's single zeros pays for two transpositions, as with long delays."""
        node, matrix, chunk = self.node, self.newton.AB, self.shared.chunk
        pieces = -(-node.ny // chunk)
        by_columns = matrix.entries * pieces + 5 * chunk * pieces**2
        return chunk > 1 and 1.5 * by_columns < node.ny * matrix.pieces

    def _by_rows(self, m: Algebra) -> list[Row]:
        """Row i of P AB is a sum over the rows of AB."""
        tape, node = m.tape, self.node
        result: list[Row] = []
        m.product(
            node.ny,
            lambda _: m.zeros(node.nz),
            lambda i, j: self.P.at(tape, max(i, j), min(i, j)),
            self._rows(tape, self.newton.AB),
            lambda _, row: result.append(row),
        )
        return result

    def _by_columns(self, m: Algebra) -> list[Row]:
        """Column i of P AB is a sum over the rows of P."""
        tape, node = m.tape, self.node
        lower = self._rows(tape, self.P)
        upper = m.transposed([row[:-1] for row in lower], node.ny)
        columns: list[Row] = []
        m.product(
            node.nz,
            lambda _: m.zeros(node.ny),
            lambda i, j: self.newton.AB.at(tape, j, i),
            [own + other[len(own) :] for own, other in zip(lower, upper, strict=True)],
            lambda _, column: columns.append(column),
        )
        return m.transposed(columns, node.ny)

    def _eliminate(self, m: Algebra, pivot_rows: list[Row]) -> list[Row]:
        tape, nx = m.tape, self.node.nx
        flag = self.shared.cells[Cell.INDEFINITE]
        eliminators: list[Row] = []
        over_pivots: list[Number] = []
        for a in reversed(range(len(pivot_rows))):
            pivot = m.entry(pivot_rows[a], nx + a)
            wrong = 1.0 - tape.apply("lt", 0.0, pivot)  # NaN too
            flag.store_row(tape, [tape.apply("fmax", wrong, flag.row(tape)[0])])
            over_pivots.insert(0, tape.apply("div", 1.0, pivot))
            eliminators.insert(0, times(pivot_rows[a], over_pivots[0]))
            self.L[a].store_row(tape, eliminators[0])
            for b in range(a):
                coupling = -m.entry(pivot_rows[a], nx + b)
                pivot_rows[b] = plus(pivot_rows[b], times(eliminators[0], coupling))
        self.over_pivots.store_row(tape, m.placed([], 0, over_pivots))
        return eliminators

    def _carry_up(self, m: Algebra) -> Tape:
        tape, node = m.tape, self.node
        q = node.q.row(tape)
        if node.ny:
            below, qy = self.shared.v.row(tape), node.qy.row(tape)
            node.v.store_row(tape, plus(below, qy))
            slope = times(plus(plus(qy, node.Pd.row(tape)), below), node.discount)
            q = m.combination(q, slope, self._rows(tape, self.newton.AB))
        slopes: list[Number] = []
        for a in reversed(range(node.nu)):
            slopes.insert(0, m.entry(q, node.nx + a))
            q = plus(q, times(self.L[a].row(tape), -slopes[0]))
        pairs = zip(m.placed([], 0, slopes), self.over_pivots.row(tape), strict=True)
        node.k.store_row(tape, [slope * over_pivot for slope, over_pivot in pairs])
        self.shared.v.store_row(tape, q)
        return tape
