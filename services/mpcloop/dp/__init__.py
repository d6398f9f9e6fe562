"""Dynamic programming: exact answers for small problems, and terminal costs made from them."""

from mpcloop.dp.algorithms import (
    NotConverged,
    evaluate,
    finite_horizon,
    optimistic_policy_iteration,
    policy_iteration,
    value_iteration,
)
from mpcloop.dp.grid import Grid
from mpcloop.dp.mdp import MDP
from mpcloop.dp.process import Result
from mpcloop.dp.terminal import riccati_cost, rollout_cost, value_cost

__all__ = [
    "MDP",
    "Grid",
    "NotConverged",
    "Result",
    "evaluate",
    "finite_horizon",
    "optimistic_policy_iteration",
    "policy_iteration",
    "riccati_cost",
    "rollout_cost",
    "value_cost",
    "value_iteration",
]
