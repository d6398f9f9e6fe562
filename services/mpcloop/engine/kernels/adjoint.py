"""Kernels for sensitivities, which reuse the last factorisation.

The value's gradient is the Lagrangian's. For the gradient of seedᵀz, the Newton system is solved
with the seed as its right-hand side; the answer is then the Lagrangian's gradient in the
parameters, differentiated along that solution. So its cost hardly depends on the size of θ.
"""

import casadi as ca

from mpcloop.engine.kernels.contract import Cell
from mpcloop.engine.kernels.newton import Newton, irregular
from mpcloop.engine.kernels.rows import Assignments, head, join, largest, only_if, total


class Adjoint:
    def __init__(self, newton: Newton) -> None:
        self.newton, self.node, self.shared = newton, newton.node, newton.shared
        node = self.node
        # Each of these is by z and then by the node's two forecast rows.
        self._local = join(node.z, node.p.column, node.p_next.column)
        self.of_value, self.of_seed = (node.vector(self._local.numel()) for _ in range(2))
        self._strains = {rows: node.vector(rows.count) for rows, _ in node.groups}

    def seed(self) -> Assignments:
        node = self.node
        zeros = {f: ca.SX.zeros(node.ny) for f in (node.qy, node.defect, node.Pd)}
        return zeros | {node.q: self._seed()}

    def adjoint(self) -> Assignments:
        node, shared, weight = self.node, self.shared, self.node.weight.value
        dz, dy = node.dz.column, node.dy.column
        variables, direction = [node.z, node.y.column, node.lam.column], [dz, dy, node.dlam.column]
        loose = ca.dot(self.newton.shift_diagonal(), dz**2)
        for (rows, discount), moved in zip(node.groups, (dz, dy), strict=True):
            change = rows.J.value @ moved
            variables.append(rows.mu.column)
            direction.append(rows.sigma.column * change)
            loose += discount * total(rows.doubt.column * direction[-1] * change)

        # At the root, x is a parameter too.
        parameters, count = join(self._local, shared.theta.column), self._local.numel()
        of_value = ca.gradient(weight * node.lagrangian, parameters)
        of_seed = ca.jtimes(of_value, join(*variables), join(*direction))
        of_value += ca.gradient(node.at_root * node.given["offset"], parameters)
        assignments = node.report(
            energy=-weight * ca.dot(self._seed(), dz), loose_energy=weight * loose
        )
        for local, sums, gradient in (
            (self.of_value, shared.value_theta, of_value),
            (self.of_seed, shared.seed_theta, of_seed),
        ):
            entries = ca.densify(gradient).nonzeros()
            assignments[local] = join(*entries[:count])
            assignments[sums] = node.folded(sums.column, join(*entries[count:]))
        return assignments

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

    def _seed(self) -> ca.SX:
        node, given = self.node, self.node.seed.column
        unit = ca.SX.zeros(node.nz)
        if node.actions:
            unit[node.nx : node.nx + node.actions] = node.at_root * self.shared.direction.column
        scaled = only_if(given, given / node.weight.value)
        return ca.if_else(self.shared[Cell.TRAJECTORY], scaled, unit)
