"""The kernels of one iteration that treat each node by itself.

They pose this problem to the recursion, and turn its answer into steps for the rows:

    min  ½ dzᵀ(H + G) dz + qᵀdz + γ [ ½ dyᵀ(Hy + Gy) dy + qyᵀdy ],    dy = AB dz + defect

H, Hy and AB are the costly part, and may be kept for several iterations. The gradient never is,
so the solution stays exact.
"""

import casadi as ca

from mpcloop.engine.kernels.contract import Cell
from mpcloop.engine.kernels.expressions import (
    head,
    irregular,
    join,
    largest,
    logarithms,
    only_if,
    symmetric,
    tail,
    total,
)
from mpcloop.engine.kernels.node import Node, after
from mpcloop.engine.kernels.rows import Assignments, Rows, Step
from mpcloop.problem import RowKind
from mpcloop.problem.symbols import holds

PIN = 1e100  # a curvature that no step can overcome


class Newton:
    def __init__(self, node: Node) -> None:
        self.node, self.shared = node, node.shared
        z, y, cost = node.z, node.y.column, node.given["cost"]
        bent = self.shared[Cell.CURVATURE]
        multipliers = join(node.lam.column, node.own.mu.column)
        lagrangian = ca.substitute(node.lagrangian, multipliers, bent * multipliers)
        on_y = ca.dot(bent * node.following.mu.column, node.following.expression)
        jacobian = ca.jacobian(node.given["next"], z)
        hessian, hessian_y = (
            symmetric(ca.hessian(lagrangian, z)[0]),
            symmetric(ca.hessian(on_y, y)[0]),
        )
        self.AB, self.H, self.Hy = (
            node.matrix(jacobian),
            node.matrix(hessian, symmetric=True),
            node.matrix(hessian_y, symmetric=True),
        )
        self.derivatives = {self.AB: jacobian, self.H: hessian, self.Hy: hessian_y}
        slopes = [jacobian, hessian, node.own.jacobian, node.following.jacobian]
        self.quadratic = not holds(ca.veccat(*slopes), join(z, y))
        self.gradient = ca.gradient(cost + node.dynamics_term, z)

        self._barrier = self._barrier_hessians()
        self.G, self.Gy = (node.matrix(matrix, symmetric=True) for matrix in self._barrier)

    def evaluate(self, searching: bool) -> Assignments:
        """Take a step and evaluate the functions there. The line search repeats this."""
        node, weight = self.node, self.node.weight.value
        primal, dual = self.shared[Cell.PRIMAL_STEP], self.shared[Cell.DUAL_STEP]
        z = node.z + primal * node.dz.column
        moved = {
            node.x: head(z, node.nx),
            node.u: tail(z, node.nx),
            node.y: node.y.column + primal * node.dy.column,
            node.lam: node.lam.column + primal * node.dlam.column,
        }
        values = {
            node.cost: node.given["cost"],
            node.defect: node.given["next"] - node.y.column,
            node.gradient: self.gradient,
        }
        objective, logs = node.cost.value, ca.SX(0)
        for rows, discount in node.groups:
            moved |= rows.advanced(primal, dual)
            values |= {rows.h: node.row_values(rows), rows.J: rows.jacobian}
            price = head(rows.mu.column, rows.soft) + rows.nu.column
            objective += discount * ca.dot(price, rows.e.column)
            logs += discount * logarithms(rows.slacks, node.live.value)
        merit = node.report(objective=weight * objective)
        if searching:
            merit |= node.report(logarithms=weight * logs, infeasibility=self._infeasibility())
        return after(moved, after(values, merit))

    def weigh(self, searching: bool) -> Assignments:
        """Set up the Newton system, with the predictor's right-hand side."""
        node = self.node
        weights = {node.over_size: 1 / head(node.sizes(node.z), node.nx + node.actions)}
        gap, forces = ca.SX(0), []
        for rows, _ in node.groups:
            size = node.row_sizes(rows, rows.h.column, rows.J.value)
            weights |= rows.weights(size)
            if not searching:
                del weights[rows.over_size]
            gap += total(rows.slacks * rows.prices)
            hard = rows.of_kind(RowKind.FIRM, RowKind.HARD, RowKind.EQUAL)
            forces.append(hard * ca.fabs(rows.mu.column) * size)
        system = {self.G: self._barrier[0], self.Gy: self._barrier[1], **self.aim(corrected=False)}
        system |= node.report(gap=gap, force=largest(join(*forces)))
        if searching:
            system |= node.report(infeasibility=self._infeasibility())
        return after(weights, system)

    def aim(self, corrected: bool = True) -> Assignments:
        node = self.node
        q = node.gradient.column + node.own.force(corrected)
        if corrected and node.actions:
            nudge = self.shared[Cell.NUDGE] * irregular(node.actions, node.wobble.value)
            actions = slice(node.nx, node.nx + node.actions)
            q[actions] += nudge * node.over_size.column[actions]
        return {node.q: q, node.qy: node.following.force(corrected) - node.lam.column}

    def correct(self) -> Assignments:
        """Complete the corrector's step, and report how far it may go."""
        return self._row_steps(self._steps(corrected=True))

    def predict(self) -> Assignments:
        """The same for the predictor, with all that tells how near the solution is."""
        node, steps = self.node, self._steps(corrected=False)
        dz, dy = node.dz.column, node.dy.column
        slope = ca.dot(node.gradient.column, dz) - node.discount * (
            ca.dot(node.lam.column, dy) + ca.dot(node.dlam.column, node.defect.column)
        )
        slip = curve = dual_slope = ca.SX(0)
        wrong_way = []
        for (rows, discount), moved in zip(node.groups, (dz, dy), strict=True):
            step = steps[rows]
            slope += discount * ca.dot(rows.mu.column + step.dmu, rows.J.value @ moved)
            wrong_way.append(
                rows.wrong_way(step, node.row_sizes(rows, rows.h.column, rows.J.value))
            )
            products = join(step.ds, step.de) * rows.price_steps(step.dmu)
            curve, slip = curve + total(products), slip + discount * total(ca.fabs(products))
            dual_slope += total(rows.slacks * rows.price_steps(step.dmu))
        return self._row_steps(steps) | node.report(
            step=largest(ca.fabs(head(dz, node.nx + node.actions)) * node.over_size.column),
            ambiguity=largest(join(*(rows.ambiguity(step) for rows, step in steps.items()))),
            wrong_way=largest(join(*wrong_way)),
            bend=-node.weight.value * slope,
            slip=node.weight.value * slip,
            gap_curve=curve,
            gap_dual_slope=dual_slope,
        )

    def finish(self) -> Assignments:
        """Take the last predictor step, and report the Lagrangian there, less half of `BEND`."""
        node, taken = self.node, self.shared[Cell.PRIMAL_STEP]

        def moved(field: ca.SX, step: ca.SX) -> ca.SX:
            return field + only_if(taken, step)

        z = moved(node.z, node.dz.column)
        u, lam = tail(z, node.nx), moved(node.lam.column, node.dlam.column)
        u = ca.if_else(ca.fabs(u) < ca.inf, u, node.given["guess"]) if node.nu else u
        final = {
            node.x: head(z, node.nx),
            node.u: ca.fmin(ca.fmax(u, node.given["lower"]), node.given["upper"]),
            node.y: moved(node.y.column, node.dy.column),
            node.lam: lam,
        }
        value = node.cost.value + node.discount * ca.dot(lam, node.defect.column)
        smoothing, binding = self.shared[Cell.BARRIER], []
        for rows, discount in node.groups:
            final[rows.mu] = moved(rows.mu.column, rows.dmu.column)
            final[rows.doubt] = rows.doubts()
            binding.append((final[rows.doubt] == 0) * (1 - rows.of_kind(RowKind.BOUND)))
            slacks = rows.slacks + join(rows.ds.column, rows.de.column)
            logs = logarithms(slacks, smoothing * node.live.value)
            value += discount * ca.dot(final[rows.mu], rows.h.column)
            value += discount * smoothing * (rows.pairs - logs)
        value += only_if(node.at_root, node.given["offset"])
        return final | node.report(
            objective=node.weight.value * value, binding=largest(join(*binding))
        )

    def shift_diagonal(self) -> ca.SX:
        node, scale = self.node, self.shared[Cell.COST_SCALE]
        auxiliary = ca.repmat(1 / scale, node.nu - node.actions)  # most are costs
        return self.shared[Cell.SHIFT] * scale * join(node.over_size.column, auxiliary) ** 2

    def _barrier_hessians(self) -> tuple[ca.SX, ca.SX]:
        node, diagonal = self.node, self.shift_diagonal()
        if node.actions:
            diagonal[node.nx : node.nx + node.actions] += PIN * node.pinned
        own, following = (
            symmetric(rows.J.value.T @ ca.diag(rows.sigma.column) @ rows.J.value)
            for rows, _ in node.groups
        )
        return own + ca.diag(diagonal), following

    def _infeasibility(self) -> ca.SX:
        node = self.node
        measure = total(ca.fabs(node.defect.column) * head(node.over_size.column, node.ny))
        for rows, _ in node.groups:
            residual = rows.residual(rows.h.column, rows.s.column, rows.e.column)
            unkept = 1 - rows.of_kind(RowKind.BOUND)
            measure += total(unkept * ca.fabs(residual) * rows.over_size.column)
        return measure

    def _steps(self, corrected: bool) -> dict[Rows, Step]:
        node = self.node
        return {
            node.own: node.own.step(node.dz.column, corrected),
            node.following: node.following.step(node.dy.column, corrected),
        }

    def _row_steps(self, steps: dict[Rows, Step]) -> Assignments:
        primal, dual = zip(*(rows.ratios(step) for rows, step in steps.items()), strict=True)
        assignments = self.node.report(
            primal_ratio=largest(join(*primal)), dual_ratio=largest(join(*dual))
        )
        for rows, step in steps.items():
            assignments |= rows.stored(step)
        return assignments
