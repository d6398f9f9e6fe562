"""Kernels that make a starting point and find the problem's scales."""

import casadi as ca

from mpcloop.engine.kernels.contract import Cell
from mpcloop.engine.kernels.node import Node
from mpcloop.engine.kernels.rows import Assignments, head, join, largest, total
from mpcloop.problem import RowKind

WIDEST_SPAN = 1e3  # times the action; wider bounds say "no limit" rather than give a scale


def guess(node: Node) -> Assignments:
    """Move the action inside its bounds, and report how far it can range."""
    shared, lower, upper = node.shared, node.given["lower"], node.given["upper"]
    pin = join(ca.repmat(node.pinned, node.actions), ca.SX.zeros(node.nu - node.actions))
    u = node.u.column
    if not node.nu:
        return {}
    wanted = ca.if_else(shared[Cell.COLD], node.given["guess"], u)
    own_size = ca.fmax(1, ca.fabs(ca.fmin(ca.fmax(node.given["guess"], lower), upper)))
    span = ca.if_else(upper - lower < WIDEST_SPAN * own_size, upper - lower, ca.SX.inf())
    span = ca.fmin(span, ca.if_else(upper - lower < ca.inf, WIDEST_SPAN, 1) * own_size)
    push = shared[Cell.PUSH] * ca.fmax(span, 0)
    inside = ca.fmin(ca.fmax(wanted, lower + push), upper - push)
    assignments = {node.u: ca.if_else(pin, u, inside)}
    if node.actions:
        assignments[shared.span] = node.folded(shared.span.column, head(span, node.actions), True)
    return assignments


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
