"""The optimal control problem in the engine's form: smooth functions on a tree of nodes.

Node n holds a state x, an action u and the next state y, which is the x of its children:

    min  Σ_n weight_n · [ cost(x, u) + hinges(x, u) + γ · hinges(y) ]
    s.t. y = next(x, u),  rows(x, u) and next_rows(y) as their kinds say,  lower ≤ u ≤ upper

A node's weight is its parent's times γ and its probability. Below each leaf sits one terminal
node, which has no y. The plain MPC is a chain of N nodes.

x is the user's state, the remembered actions, and then entries that start at zero. u is the user's
action and then auxiliary variables.
"""

import hashlib
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import casadi as ca
import numpy as np
from numpy.typing import NDArray

from mpcloop.problem.fields import Array


class RowKind(StrEnum):
    BOUND = "bound"  # h ≤ 0 on an action, kept at every iterate
    FIRM = "firm"  # h ≤ 0 on actions alone, which is never relaxed
    HARD = "hard"  # h ≤ 0
    EQUAL = "equal"  # h = 0
    HINGE = "hinge"  # costs max(0, h)
    ELASTIC = "elastic"  # a hinge priced by the engine, far above the cost
    ELASTIC_EQUAL = "elastic_equal"  # two of those, on h and on -h


STAGE_INPUTS = ("x", "u", "y", "p", "p_next", "marks", "theta", "c")
STAGE_OUTPUTS = (
    "cost",
    "next",
    "rows",
    "next_rows",
    "lower",
    "upper",
    "guess",
    "span",
    "guards",
    "offset",
)


@dataclass(frozen=True)
class Stage:
    """One kind of node.

    `function` maps `STAGE_INPUTS` to `STAGE_OUTPUTS`. `guards` must not be negative, or a kink
    would be concave. `offset` is added to the value at the root and takes no part in the search.
    `span` is the least range that each entry of u is known to have.
    """

    function: ca.Function
    kinds: tuple[RowKind, ...]
    next_kinds: tuple[RowKind, ...]
    actions: int  # the entries of u that are not auxiliary

    def relaxed(self) -> "Stage":
        soft = {RowKind.HARD: RowKind.ELASTIC, RowKind.EQUAL: RowKind.ELASTIC_EQUAL}
        kinds, next_kinds = (
            tuple(soft.get(kind, kind) for kind in group) for group in (self.kinds, self.next_kinds)
        )
        return replace(self, kinds=kinds, next_kinds=next_kinds)


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order, the root first."""

    parents: NDArray[np.int64]  # -1 for the root
    probabilities: Array  # given the parent
    stages: NDArray[np.int64]  # in time; a node may share its parent's
    marks: Array  # fixed data for each node's functions; column 0 is 1 at the root alone

    @staticmethod
    def chain(nodes: int) -> "Tree":
        return Tree(np.arange(nodes) - 1, np.ones(nodes), np.arange(nodes), np.eye(nodes, 1))


@dataclass(frozen=True, eq=False)
class Program:
    """`c` is the user's constants, 1 if the previous action is known, the pull, and its target."""

    stage: Stage
    terminal: Stage
    discount: float
    tree: Tree
    periods: Array  # of each entry of x; 0 where it has none
    remembered: NDArray[np.int64]  # the entries of the action that x carries
    discrete: NDArray[np.int64]  # those whose lower and then upper bounds end each forecast row
    inexact: tuple[str, ...] = ()  # parts with a kink that is neither convex nor concave

    def relaxed(self) -> "Program":
        """The same problem with its limits on states made soft, to find the least violation."""
        return replace(self, stage=self.stage.relaxed(), terminal=self.terminal.relaxed())

    @cached_property
    def fingerprint(self) -> str:
        """Equal for programs that compile to the same code, whatever their trees."""
        parts = [
            (stage.function.serialize(), stage.kinds, stage.next_kinds, stage.actions)
            for stage in (self.stage, self.terminal)
        ]
        return hashlib.sha256(repr((parts, self.discount)).encode()).hexdigest()
