"""Kernels that make a starting point and find the problem's scales."""

import casadi as ca

from mpcloop.engine.kernels.contract import Cell
from mpcloop.engine.kernels.expressions import (
    head,
    join,
    largest,
    total,
)
from mpcloop.engine.kernels.node import Node
from mpcloop.engine.kernels.rows import Assignments
from mpcloop.problem import RowKind

WIDEST_SPAN = 1e3  # times the natural one; wider bounds say "no limit" rather than give a scale
LEAST_SPAN = 1e-8


def guess(node: Node) -> Assignments:
    """Move the action inside its bounds, and report how far it can range."""
    if not node.nu:
        return {}
    shared, lower, upper, u = node.shared, node.given["lower"], node.given["upper"], node.u.column
    span = _span(node)
    push = shared[Cell.PUSH] * span
    wanted = ca.if_else(shared[Cell.COLD], node.given["guess"], u)
    inside = ca.fmin(ca.fmax(wanted, lower + push), upper - push)
    pin = join(ca.repmat(node.pinned, node.actions), ca.SX.zeros(node.nu - node.actions))
    assignments = {node.u: ca.if_else(pin, u, inside)}
    if node.actions:
        assignments[shared.span] = node.folded(shared.span.column, head(span, node.actions), True)
    return assignments


def _span(node: Node) -> ca.SX:
    """The width of the bounds. Without them, the move that would cost as much as the stage does."""
    lower, upper, cost, u = (
        node.given["lower"],
        node.given["upper"],
        node.given["cost"],
        node.u.column,
    )
    start = ca.fmin(ca.fmax(node.given["guess"], lower), upper)
    curvature = ca.densify(ca.diag(ca.hessian(cost, u)[0]))
    natural = ca.substitute(ca.sqrt(ca.fabs(cost / curvature)), u, start)
    usable = ca.logic_and(natural > 0, natural < ca.inf) * ca.DM(
        [not c.is_zero() for c in curvature.nonzeros()]
    )
    free = ca.fmax(ca.if_else(usable, ca.fmax(natural, LEAST_SPAN), 1), ca.fabs(start))
    free = ca.fmax(free, node.given["span"])
    bounded = ca.fmin(upper - lower, WIDEST_SPAN * ca.fmax(free, 1))
    return ca.fmax(ca.if_else(upper - lower < ca.inf, bounded, free), 0)


def simulate(node: Node) -> Assignments:
    if not node.ny:
        return {}
    following = node.given["next"]
    wanted = node.shared[Cell.SIMULATED] * (total(ca.fabs(following)) < ca.inf)
    return {node.y: ca.if_else(wanted, following, node.y.column)}


def survey(node: Node) -> Assignments:
    """Report the size of the cost, and faults that no iteration can mend."""
    size = node.sizes(node.z)
    hessian, gradient = ca.hessian(node.given["cost"], node.z)
    kinks, excess = [], ca.SX(0)
    for rows, _ in node.groups:
        hinges = rows.of_kind(RowKind.HINGE)
        priced = hinges + node.with_auxiliaries() if rows is node.own else hinges
        kinks.append(priced * node.row_sizes(rows, rows.expression, rows.jacobian))
        excess += total(hinges * ca.fmax(rows.expression, 0))
    own = node.own
    broken = ca.fmax(own.expression, -own.of_kind(RowKind.EQUAL) * own.expression)
    unmendable = node.settled_by_pin() * broken / node.row_sizes(own, own.expression, own.jacobian)
    crossed = node.given["lower"] > node.given["upper"]
    return node.report(
        slope=largest(ca.fabs(gradient) * size),
        curve=largest(ca.fabs(ca.diag(hessian)) * size**2),
        kink=largest(join(*kinks)),
        excess=excess,
        concavity=largest(-node.given["guards"]),
        conflict=largest(join(unmendable, crossed)),
    )


def centre(node: Node) -> Assignments:
    assignments = {step: ca.SX.zeros(step.column.shape) for step in (node.dz, node.dy, node.dlam)}
    for rows, _ in node.groups:
        h = node.row_values(rows)
        assignments |= rows.centred(h, node.row_sizes(rows, h, rows.jacobian))
    return assignments
