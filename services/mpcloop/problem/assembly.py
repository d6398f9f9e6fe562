"""Turn checked declarations into the engine's `Program`."""

import casadi as ca
import numpy as np

from mpcloop.problem.chance import Spread
from mpcloop.problem.corrections import Corrections
from mpcloop.problem.declarations import Declarations, Relation
from mpcloop.problem.disturbances import branching
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.kinks import Smoother, Terms, check_guards
from mpcloop.problem.program import STAGE_INPUTS, STAGE_OUTPUTS, Program, RowKind, Stage
from mpcloop.problem.schema import Schema
from mpcloop.problem.symbols import column, holds


class _Parts:
    """A problem's costs and rows, by the node variables that they are written in."""

    def __init__(self, d: Declarations, schema: Schema, corrections: Corrections) -> None:
        self.d, self.schema, self.corrections = d, schema, corrections
        self.now, self.disturbed, self.following, self.end = Terms(), Terms(), Terms(), Terms()
        self.now.costs.append(ca.SX(corrections.stage_cost))
        self.end.costs.append(ca.SX(corrections.terminal_cost))

    def add_costs(self) -> None:
        d, widths = self.d, self.corrections.widths
        for name, cost in d.costs.items():
            terms = Smoother(f"cost {name!r}", d.decisions).cost(cost)
            for i, hinge in enumerate(terms.hinges_on(d.x) if name in widths else []):
                terms.blunt(hinge, widths[name][i])
            self._add_now(terms, name)
        for name, cost in d.terminal_costs.items():
            self.end.extend(Smoother(f"terminal cost {name!r}", d.decisions).cost(cost))

    def add_limits(self, spread: Spread, now: ca.SX, by_dynamics: ca.SX, by_y: ca.SX) -> None:
        """The last two say what the symbols `now` are a stage later."""
        d = self.d
        for i, (row, limit) in enumerate(zip(d.relations, self.schema.limits, strict=True)):
            margin = spread.margin(row) + self.corrections.backoffs.get(i, 0.0)
            terms = _relation_terms(d, row, margin)
            if row.at_end:
                self.end.extend(terms)
            elif not limit.on_state:
                self._add_now(terms, row.name)
            elif terms.auxiliaries:  # these belong to u, so the row must be on (x, u) too
                self._add_now(terms.substituted(now, by_dynamics, d.discount), row.name)
            else:
                self.following.extend(terms.substituted(now, by_y))

    def _add_now(self, terms: Terms, name: str) -> None:
        disturbed = holds(terms.everything, self.d.w)
        if disturbed and holds(terms.everything, self.d.change):
            raise ProblemError(f"{name!r} cannot hold both a disturbance and an action's change")
        (self.disturbed if disturbed else self.now).extend(terms)


def assemble(
    d: Declarations, schema: Schema, dynamics: ca.SX, corrections: Corrections, spread: Spread
) -> Program:
    nodes, actions = branching(d), d.u.numel()
    remembered = list(range(actions)) if d.disturbances else remembered_actions(d)
    discrete = np.flatnonzero(schema.discrete).tolist()
    previous, limits = ca.SX.sym("previous", len(remembered)), ca.SX.sym("fixed", len(discrete), 2)
    x, p = column([d.x, previous, spread.entries]), column([d.p, ca.vec(limits)])
    y, p_next = ca.SX.sym("y", x.numel()), ca.SX.sym("p_next", p.numel())
    known, pull, target = ca.SX.sym("known"), ca.SX.sym("pull"), ca.SX.sym("target", actions)
    following = column([dynamics, *(d.u[i] for i in remembered), spread.following])

    parts = _Parts(d, schema, corrections)
    parts.add_costs()
    parts.add_limits(spread, column([x, p]), column([following, p_next]), column([y, p_next]))
    for i in np.flatnonzero(schema.explore).tolist():
        parts.now.costs.append(
            nodes.at_root * pull * ((d.u[i] - target[i]) / schema.explore[i]) ** 2
        )
    moves = ca.SX.zeros(actions)
    for slot, i in enumerate(remembered):
        moves[i] = (d.u[i] - previous[slot]) * (1 - nodes.at_root * (1 - known))
    own = parts.now.substituted(d.change, moves, nodes.factor).unless(nodes.outcome)
    if d.disturbances:
        stated, met = (
            column([d.u, d.w]),
            column([ca.if_else(nodes.outcome, previous, d.u), nodes.w]),
        )
        own.extend(parts.disturbed.substituted(stated, met, nodes.factor).unless(nodes.deciding))
        following = ca.if_else(
            nodes.deciding, column([d.x, d.u]), ca.substitute(following, stated, met)
        )

    lower, upper = d.action_bounds
    for slot, i in enumerate(discrete):
        lower[i], upper[i] = limits[slot, 0], limits[slot, 1]
    c, nothing = column([d.c, known, pull, target]), column([])
    inputs = {"x": x, "p": p, "p_next": p_next, "marks": nodes.marks, "theta": d.theta, "c": c}
    outputs = {"next": following, "lower": lower, "upper": upper, "guess": ca.SX(schema.guess)}
    outputs["span"] = ca.SX(
        np.fmax(10 * schema.explore, np.nan_to_num(schema.max_change, posinf=0))
    )
    stage = _stage(
        inputs | {"u": d.u, "y": y},
        outputs | {"offset": ca.SX(corrections.initial_cost)},
        own,
        parts.following.substituted(nothing, nothing, nodes.factor).unless(nodes.deciding),
        schema,
    )
    terminal = _stage(
        inputs | {"u": nothing, "y": nothing},
        dict.fromkeys(outputs, nothing) | {"offset": ca.SX(0)},
        parts.end.substituted(nothing, nothing, nodes.factor),
        Terms(),
        schema,
    )
    periods = np.pad(np.where(schema.periodic, 2 * np.pi, 0.0), (0, x.numel() - d.x.numel()))
    inexact = tuple(dict.fromkeys(own.inexact + parts.following.inexact + parts.end.inexact))
    indices = np.array(remembered, int), np.array(discrete, int)
    return Program(stage, terminal, d.discount, nodes.tree, periods, *indices, inexact)


def remembered_actions(d: Declarations) -> list[int]:
    """Return the entries of the action whose moves are limited or priced."""
    used = column([*d.costs.values(), *(row.h for row in d.relations)])
    return [i for i, change in enumerate(ca.vertsplit(d.change)) if holds(used, change)]


def _relation_terms(d: Declarations, row: Relation, margin: ca.SX) -> Terms:
    smoother = Smoother(f"limit {row.name!r}", d.decisions)
    if row.penalty is not None:
        for sign in (1, -1) if row.equality else (1,):
            smoother.cost(row.penalty * ca.fmax(0, sign * (row.h + margin)))
        return smoother.terms
    if row.equality:
        return smoother.limit(row.h, RowKind.EQUAL)
    on_plant = holds(row.h, d.x) or row.probability is not None
    return smoother.limit(row.h + margin, RowKind.HARD if on_plant else RowKind.FIRM)


def _stage(inputs: dict, outputs: dict, own: Terms, following: Terms, schema: Schema) -> Stage:
    """Add the terms' rows, their auxiliary variables and the action's bounds to `outputs`."""
    u, lower, upper = inputs["u"], outputs["lower"], outputs["upper"]
    rows = []
    for i in range(u.numel()):
        if ca.is_equal(lower[i], upper[i]):
            rows.append((u[i] - lower[i], RowKind.EQUAL))
            continue
        rows += [] if lower[i].is_minus_inf() else [(lower[i] - u[i], RowKind.BOUND)]
        rows += [] if upper[i].is_inf() else [(u[i] - upper[i], RowKind.BOUND)]
    rows += own.rows

    auxiliaries = column([symbol for symbol, _ in own.auxiliaries])
    guesses = ca.substitute(column([guess for _, guess in own.auxiliaries]), u, outputs["guess"])
    free = ca.SX.inf(auxiliaries.numel(), 1)
    guards = [
        guard
        for terms in (own, following)
        for guard in check_guards(terms, inputs["theta"], ca.DM(schema.theta_initial))
    ]
    inputs = inputs | {"u": column([u, auxiliaries])}
    outputs = outputs | {
        "cost": sum(own.costs, ca.SX(0)),
        "rows": column([h for h, _ in rows]),
        "next_rows": column([h for h, _ in following.rows]),
        "lower": column([lower, -free]),
        "upper": column([upper, free]),
        "guess": column([outputs["guess"], guesses]),
        "span": column([outputs["span"], ca.SX.zeros(free.numel())]),
        "guards": column(guards),
    }
    function = ca.Function(
        "stage",
        [inputs[name] for name in STAGE_INPUTS],
        [outputs[name] for name in STAGE_OUTPUTS],
        STAGE_INPUTS,
        STAGE_OUTPUTS,
    )
    kinds, next_kinds = (tuple(kind for _, kind in group) for group in (rows, following.rows))
    return Stage(function, kinds, next_kinds, u.numel())
