"""Kernels for sensitivities, which reuse the last factorisation.

The value's gradient is the Lagrangian's. For the gradient of seedᵀz, the Newton system is solved
with the seed as its right-hand side; the answer is then the Lagrangian's gradient in the
parameters, differentiated along that solution. So its cost hardly depends on the size of θ.
"""

import casadi as ca

from mpcloop.engine.kernels.contract import Cell
from mpcloop.engine.kernels.expressions import (
    head,
    irregular,
    join,
    largest,
    only_if,
    total,
)
from mpcloop.engine.kernels.newton import Newton
from mpcloop.engine.kernels.rows import Assignments


class Adjoint:
    def __init__(self, newton: Newton) -> None:
        self.newton, self.node, self.shared = newton, newton.node, newton.shared
        node = self.node
        # At the root, z holds parameters too: the state, and a pinned action.
        local = join(node.z, node.p.column, node.p_next.column)
        self.by_local = node.vector(local.numel())
        self._parameters = join(local, self.shared.theta.column)
        self._slopes = ca.gradient(node.weight.value * node.lagrangian, self._parameters)
        self._strains = {rows: node.vector(rows.count) for rows, _ in node.groups}

    def seed(self) -> Assignments:
        node = self.node
        zeros = {f: ca.SX.zeros(node.ny) for f in (node.qy, node.defect, node.Pd)}
        return zeros | {node.q: self._seed()}

    def envelope(self) -> Assignments:
        offset = self.node.at_root * self.node.given["offset"]
        return self._reported(self._slopes + ca.gradient(offset, self._parameters))

    def adjoint(self) -> Assignments:
        node, weight = self.node, self.node.weight.value
        dz, dy = node.dz.column, node.dy.column
        variables, direction = [node.z, node.y.column, node.lam.column], [dz, dy, node.dlam.column]
        loose = ca.dot(self.newton.shift_diagonal(), dz**2)
        for (rows, discount), moved in zip(node.groups, (dz, dy), strict=True):
            change = rows.J.value @ moved
            variables.append(rows.mu.column)
            direction.append(rows.sigma.column * change)
            loose += discount * total(rows.doubt.column * direction[-1] * change)
        gradient = ca.jtimes(self._slopes, join(*variables), join(*direction))
        energy = -ca.dot(self._seed(), dz)
        return self._reported(gradient) | node.report(
            energy=weight * energy, loose_energy=weight * loose
        )

    def disturb(self) -> Assignments:
        """Pose the change that an arbitrary move of the parameters makes to the constraints."""
        node = self.node
        given = join(self.shared.theta.column, node.p.column, node.p_next.column)
        direction = irregular(given.numel(), ca.SX(0)) * (ca.fabs(given) + (given == 0))
        at_root = node.at_root * irregular(node.nx, node.wobble.value) * node.sizes(node.x.column)

        def change(expression: ca.SX) -> ca.SX:
            return ca.jtimes(expression, join(given, node.x.column), join(direction, at_root))

        assignments = {node.defect: change(node.given["next"])}
        for (rows, _), target in zip(node.groups, (node.q, node.qy), strict=True):
            strain = assignments[self._strains[rows]] = change(rows.expression)
            assignments[target] = rows.J.value.T @ (rows.sigma.column * strain)
        return assignments

    def strain(self) -> Assignments:
        """Active rows that cannot all follow that move make the solution non-differentiable."""
        node, leaks = self.node, []
        moves = [ca.fabs(node.defect.column) * head(node.over_size.column, node.ny)]
        for (rows, _), moved in zip(node.groups, (node.dz.column, node.dy.column), strict=True):
            strain = self._strains[rows].column
            size = node.row_sizes(rows, rows.h.column, rows.J.value)
            leaks.append((rows.doubt.column == 0) * ca.fabs(rows.J.value @ moved + strain) / size)
            moves.append(ca.fabs(strain) / size)
        return node.report(leak=largest(join(*leaks)), step=largest(join(*moves)))

    def _reported(self, gradient: ca.SX) -> Assignments:
        entries, count = ca.densify(gradient).nonzeros(), self.by_local.column.numel()
        sums = self.shared.by_theta
        return {
            self.by_local: join(*entries[:count]),
            sums: self.node.folded(sums.column, join(*entries[count:])),
        }

    def _seed(self) -> ca.SX:
        node, given = self.node, self.node.seed.column
        unit = ca.SX.zeros(node.nz)
        if node.actions:
            unit[node.nx : node.nx + node.actions] = node.at_root * self.shared.direction.column
        scaled = only_if(given, given / node.weight.value)
        return ca.if_else(self.shared[Cell.TRAJECTORY], scaled, unit)
