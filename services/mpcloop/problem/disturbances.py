"""Disturbances with a few possible values, and the scenario tree that they span.

A step that branches is two nodes. The first decides: it pays for the action and carries it along
with the unchanged state. Each of its children is one outcome, and applies the dynamics. So the
action cannot know the outcome, and the engine needs to branch only between nodes.
"""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem import arguments as check
from mpcloop.problem.declarations import Declarations, Disturbance, Parameter
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.fields import Array
from mpcloop.problem.program import Tree
from mpcloop.problem.schema import Learnable, Role
from mpcloop.problem.symbols import column

MOST_NODES = 100_000
LEAST_WEIGHT = 1e-6


def declare_disturbance(
    d: Declarations, name: str, values: Any, weights: Any, branch_steps: int, branches: int | None
) -> Disturbance:
    part = f"disturbance {name!r}"
    if check.count(branch_steps, f"branch_steps of {part}") > d.horizon:
        raise ProblemError(f"{part} cannot branch for more steps than the horizon has")
    if (values is None) == (branches is None) or (values is None and weights is not None):
        raise ProblemError(
            f"{part} takes either values and weights, or a number of branches to fit"
        )
    if values is None:
        count = check.count(branches, f"the branches of {part}")
        values = _fitted(d, name, Role.SCENARIO_VALUES, np.zeros(count), -np.inf)
        weights = _fitted(d, name, Role.SCENARIO_WEIGHTS, np.full(count, 1 / count), LEAST_WEIGHT)
    rows = ca.vertsplit(values) if isinstance(values, ca.SX | ca.DM) else values
    if np.isscalar(rows) or len(rows) < 2:
        raise ProblemError(f"{part} needs two or more values, one for each branch")
    size = check.expression(rows[0], f"a value of {part}").numel()
    columns = ca.horzcat(*(check.expression(row, f"a value of {part}", size) for row in rows))
    odds = check.expression(
        1 if weights is None else weights, f"the weights of {part}", len(rows), True
    )
    if not (check.constant_entries(odds, 1.0) > 0).all():
        raise ProblemError(f"the weights of {part} must be above 0")
    shape = () if size == 1 else (size,)
    symbol = ca.SX.sym(name, size)
    return Disturbance(
        symbol, shape, columns, odds / ca.sum1(odds), branch_steps, branches is not None
    )


def _fitted(d: Declarations, name: str, role: Role, initial: Array, lower: float) -> ca.SX:
    key = f"{name}.{role.removeprefix('scenario_')}"
    if key in d.parameters:
        raise ProblemError(f"the name {key!r} is declared twice")
    symbol, bounds = ca.SX.sym(key, len(initial)), (0 * initial + lower, 0 * initial + np.inf)
    d.parameters[key] = Parameter(
        symbol, initial.shape, initial, *bounds, Learnable(role, False, name)
    )
    return symbol


def at_rest(d: Declarations, expression: ca.SX) -> ca.SX:
    """Set declared disturbances to their means. Fitted ones are what the model leaves over."""
    means = [0 * w.mean if w.fitted else w.mean for w in d.disturbances.values()]
    return ca.substitute(expression, d.w, column(means))


@dataclass(frozen=True)
class Branching:
    """The tree, and expressions in a node's `marks`."""

    tree: Tree
    marks: ca.SX
    deciding: ca.SX
    outcome: ca.SX
    w: ca.SX
    factor: ca.SX  # on a node's costs, where weights can change after the tree is laid out

    @property
    def at_root(self) -> ca.SX:
        return self.marks[0]


def branching(d: Declarations) -> Branching:
    if not d.disturbances:
        return Branching(
            Tree.chain(d.horizon), ca.SX.sym("marks"), ca.SX(0), ca.SX(0), d.w, ca.SX(1)
        )
    disturbances = list(d.disturbances.values())
    ends = np.cumsum([0, *(w.weights.numel() for w in disturbances)]).tolist()
    kind, taken, counts = (
        ca.SX.sym("kind", 3),
        ca.SX.sym("taken", ends[-1]),
        ca.SX.sym("counts", ends[-1]),
    )
    values, exponent, chances = [], ca.SX(0), []
    for w, chosen, times in zip(
        disturbances, ca.vertsplit(taken, ends), ca.vertsplit(counts, ends), strict=True
    ):
        values.append(w.values @ chosen + (1 - ca.sum1(chosen)) * w.mean)
        fixed, size = w.weights.is_constant(), w.weights.numel()
        chances.append(ca.DM(w.weights).full().ravel() if fixed else np.full(size, 1 / size))
        exponent += 0 if fixed else ca.dot(times, ca.log(size * w.weights))
    factor = ca.SX(1) if exponent.is_zero() else ca.exp(exponent)
    marks = column([kind, taken, counts])
    return Branching(_tree(d, chances, ends), marks, kind[1], kind[2], column(values), factor)


def _tree(d: Declarations, chances: list[Array], ends: list[int]) -> Tree:
    """Marks are: root, deciding, outcome; the values taken here; how often each has been."""
    steps = [w.branch_steps for w in d.disturbances.values()]
    leaves = prod(len(chance) ** count for chance, count in zip(chances, steps, strict=True))
    if leaves * (d.horizon - max(steps) + 2) > MOST_NODES:
        raise ProblemError(f"{leaves:,} scenarios make more than {MOST_NODES:,} nodes; branch less")
    nodes: list[tuple[int, float, int, Array]] = []
    none = np.zeros(ends[-1])

    def add(
        parent: int, chance: float, stage: int, role: list[int], taken: Array, counts: Array
    ) -> int:
        nodes.append((parent, chance, stage, np.concatenate([[not nodes], role, taken, counts])))
        return len(nodes) - 1

    def grow(parent: int, stage: int, counts: Array) -> None:
        active = [i for i, count in enumerate(steps) if count > stage]
        if not active:
            for later in range(stage, d.horizon):
                parent = add(parent, 1.0, later, [0, 0], none, counts)
            return
        decision, odds = add(parent, 1.0, stage, [1, 0], none, counts), np.concatenate(chances)
        for choice in product(*(range(ends[i], ends[i + 1]) for i in active)):
            taken = np.isin(np.arange(len(none)), choice).astype(float)
            chance = odds[list(choice)].prod() / d.discount  # no time passes between the two
            grow(
                add(decision, chance, stage, [0, 1], taken, counts + taken),
                stage + 1,
                counts + taken,
            )

    grow(-1, 0, none)
    return Tree(*map(np.array, zip(*nodes, strict=True)))
