"""Turn checked declarations into the engine's `Program`."""

import casadi as ca
import numpy as np

from mpcloop.problem.corrections import Corrections
from mpcloop.problem.declarations import Declarations, Relation, column
from mpcloop.problem.kinks import Smoother, Terms, check_guards
from mpcloop.problem.program import STAGE_INPUTS, STAGE_OUTPUTS, Program, RowKind, Stage, Tree
from mpcloop.problem.schema import Schema


def assemble(d: Declarations, schema: Schema, dynamics: ca.SX, corrections: Corrections) -> Program:
    y, p_next = ca.SX.sym("y", d.x.numel()), ca.SX.sym("p_next", d.p.numel())
    now, following, end = Terms(), Terms(), Terms()
    for name, cost in d.costs.items():
        terms = Smoother(f"cost {name!r}", d.decisions).cost(cost)
        if name in corrections.widths:
            for i, hinge in enumerate(terms.hinges_on(d.x)):
                terms.blunt(hinge, corrections.widths[name][i])
        now.extend(terms)
    for name, cost in d.terminal_costs.items():
        end.extend(Smoother(f"terminal cost {name!r}", d.decisions).cost(cost))
    for i, (row, limit) in enumerate(zip(d.relations, schema.limits, strict=True)):
        terms = _relation_terms(d, row, corrections.backoffs.get(i, 0.0))
        if row.at_end or not limit.on_state:
            (end if row.at_end else now).extend(terms)
        elif terms.auxiliaries:  # these belong to u, so the row must be on (x, u) too
            ahead = column([dynamics, p_next])
            now.extend(terms.substituted(column([d.x, d.p]), ahead, d.discount))
        else:
            following.extend(terms.substituted(column([d.x, d.p]), column([y, p_next])))

    marks, known, pull = ca.SX.sym("marks"), ca.SX.sym("known"), ca.SX.sym("pull")
    target = ca.SX.sym("target", d.u.numel())
    at_root = marks[0]
    for i in np.flatnonzero(schema.explore).tolist():
        now.costs.append(at_root * pull * ((d.u[i] - target[i]) / schema.explore[i]) ** 2)
    now.costs.append(ca.SX(corrections.stage_cost))
    end.costs.append(ca.SX(corrections.terminal_cost))

    remembered = remembered_actions(d)
    previous, moves = ca.SX.sym("previous", len(remembered)), ca.SX.zeros(d.u.numel())
    for slot, i in enumerate(remembered):
        moves[i] = (d.u[i] - previous[slot]) * (1 - at_root * (1 - known))
    now = now.substituted(d.change, moves)

    shared = {
        "x": column([d.x, previous]),
        "p": d.p,
        "p_next": p_next,
        "marks": marks,
        "theta": d.theta,
        "c": column([d.c, known, pull, target]),
    }
    lower, upper = d.action_bounds
    stage = _stage(
        {**shared, "u": d.u, "y": column([y, ca.SX.sym("y", len(remembered))])},
        {
            "next": column([dynamics, *(d.u[i] for i in remembered)]),
            "lower": lower,
            "upper": upper,
            "guess": ca.SX(schema.guess),
            "offset": ca.SX(corrections.initial_cost),
        },
        now,
        following,
        schema,
    )
    nothing = dict.fromkeys(("next", "lower", "upper", "guess"), column([]))
    terminal = _stage(
        {**shared, "u": column([]), "y": column([])},
        {**nothing, "offset": ca.SX(0)},
        end,
        Terms(),
        schema,
    )
    periods = np.pad(np.where(schema.periodic, 2 * np.pi, 0.0), (0, len(remembered)))
    inexact = tuple(dict.fromkeys(now.inexact + following.inexact + end.inexact))
    tree = Tree.chain(d.horizon)
    return Program(stage, terminal, d.discount, tree, periods, np.array(remembered, int), inexact)


def remembered_actions(d: Declarations) -> list[int]:
    """Return the entries of the action whose moves are limited or priced."""
    used = column([*d.costs.values(), *(row.h for row in d.relations)])
    return [i for i, change in enumerate(ca.vertsplit(d.change)) if ca.depends_on(used, change)]


def _relation_terms(d: Declarations, row: Relation, backoff: ca.SX) -> Terms:
    smoother = Smoother(f"limit {row.name!r}", d.decisions)
    if row.penalty is not None:
        for sign in (1, -1) if row.equality else (1,):
            smoother.cost(row.penalty * ca.fmax(0, sign * (row.h + backoff)))
        return smoother.terms
    if row.equality:
        return smoother.limit(row.h, RowKind.EQUAL)
    return smoother.limit(row.h, RowKind.HARD if ca.depends_on(row.h, d.x) else RowKind.FIRM)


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
