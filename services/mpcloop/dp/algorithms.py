"""Solve  V(s) = min_a cost(s, a) + γ·E[V(s⁺)]  for an `MDP` or a `Grid`.

After a sweep that changes the values by between `low` and `high`, the fixed point lies between
γ/(1−γ) times those above them. So iterations stop when the changes are *equal*, which comes long
before they are small. With γ = 1 and no end, that common change is the mean cost.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from mpcloop.dp.process import Chain, Policy, Process, Result
from mpcloop.dp.resources import check_memory
from mpcloop.problem import Array, InputError, whole_number
from mpcloop.problem.fields import numbers

TOLERANCE = 1e-8  # of the largest value
MOST_ITERATIONS = 100_000
MOST_IMPROVEMENTS = 1000
QUICK_SWEEPS = 60  # a chain that mixes slower has local structure, and so sparse factors
INTERIM_SWEEPS = 2000  # for a policy that is about to be improved; it may have no single mean cost
UNCHECKED = 5  # sweeps for each look at the error, which costs as much as a sparse one
DAMPING = 0.8  # without it, the relative values of a periodic chain would cycle


class NotConverged(ArithmeticError):
    """The values did not settle within `max_iterations`."""


def value_iteration(process: Process, **options: Any) -> Result:
    """The options are those of `optimistic_policy_iteration`."""
    return optimistic_policy_iteration(process, sweeps=1, **options)


def policy_iteration(process: Process, **options: Any) -> Result:
    """Evaluate each policy in full. The options are those of `optimistic_policy_iteration`."""
    options.setdefault("max_iterations", MOST_IMPROVEMENTS)
    return optimistic_policy_iteration(process, sweeps=None, **options)


def optimistic_policy_iteration(
    process: Process,
    sweeps: int | None = 16,
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MOST_ITERATIONS,
    progress: bool | None = None,
) -> Result:
    """Improve the policy once in every `sweeps` sweeps, until the values are within `tolerance`.

    That is a share of the largest value. By default, `progress` shows on a terminal.
    """
    if not 0 < tolerance < 1:
        raise InputError("tolerance", f"expected a number between 0 and 1, got {tolerance!r}")
    sweeps = None if sweeps is None else whole_number(sweeps, "sweeps")
    values, policy = process.start()
    with _bar(progress) as bar:
        for iteration in range(1, whole_number(max_iterations, "max_iterations") + 1):
            improved, policy = process.improve(values, policy)
            step = _Step(process, values, improved)
            if step.error <= tolerance:
                return step.result(policy, iteration)
            bar.set_postfix_str(f"error {step.error:.1e} of {tolerance:.0e}", refresh=False)
            bar.update()
            values = step.values
            if sweeps is None:
                chain = process.chain(policy)
                values = _settle(process, chain, values, tolerance / 4, INTERIM_SWEEPS).values
            elif sweeps > 1:
                values = _sweep(
                    process, process.chain(policy), values, tolerance, sweeps - 1
                ).values
    raise _unsettled(process, step)


def evaluate(
    process: Process,
    policy: Any,
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MOST_ITERATIONS,
) -> Result:
    """Return the cost of a policy, given as in `Result.policy`. On a grid it may be a function."""
    checked, zeros = process.read_policy(policy), np.zeros(process.shape).ravel()
    step = _settle(
        process,
        process.chain(checked),
        zeros,
        tolerance,
        whole_number(max_iterations, "max_iterations"),
    )
    if not step.error <= tolerance:
        raise _unsettled(process, step)
    return step.result(checked, 1)


def finite_horizon(
    process: Process, horizon: int, terminal: Any = 0.0, *, progress: bool | None = None
) -> Result:
    """Return the values of stages 0..N, the last being `terminal`, and the policies of 0..N−1."""
    horizon, last = whole_number(horizon, "horizon"), numbers(terminal, "terminal")
    if last.shape not in ((), process.shape) or not np.isfinite(last).all():
        raise InputError("terminal", f"expected finite numbers of shape {process.shape}")
    last = np.broadcast_to(last, process.shape)
    check_memory(48 * horizon * last.size, "horizon", f"{horizon:,} stages")

    def backwards() -> Iterator[tuple[Array, np.ndarray]]:
        values = last.flatten()
        for _ in _bar(progress, range(horizon)):
            values, policy = process.improve(values, None)
            yield process.report(values, policy)

    values, policies = zip(*list(backwards())[::-1], strict=True)
    return Result(np.array([*values, last]), np.array(policies), None, horizon)


class _Step:
    """What one sweep says about the fixed point."""

    def __init__(self, process: Process, old: Array, new: Array) -> None:
        change, discount = new - old, process.discount
        low, high = change.min(), change.max()
        self._process, self._middle = process, float(low + high) / 2
        self.values, self._shift, error = new, 0.0, max(high, -low)
        if process.averaged:
            self.values = old + DAMPING * change
            self.values -= self.values.min()
            error = high - low
        elif discount < 1:
            reach = discount / (1 - discount)
            self._shift, error = reach * self._middle, reach * (high - low) / 2
        self.error = error / (max(self.values.max(), -self.values.min(), high, -low) or 1.0)

    def result(self, policy: Policy, iterations: int) -> Result:
        values, actions = self._process.report(self.values + self._shift, policy)
        return Result(values, actions, self._middle if self._process.averaged else None, iterations)


def _sweep(process: Process, chain: Chain, values: Array, tolerance: float, most: int) -> _Step:
    stride = 1 if process.averaged else UNCHECKED
    for done in range(0, most, stride):
        for _ in range(min(stride, most - done) - 1):
            values = chain.sweep(values)
        step = _Step(process, values, chain.sweep(values))
        if step.error <= tolerance:
            break
        values = step.values
    return step


def _settle(process: Process, chain: Chain, values: Array, tolerance: float, most: int) -> _Step:
    step = _sweep(process, chain, values, tolerance, QUICK_SWEEPS)
    if step.error <= tolerance:
        return step
    solved = chain.solve()
    return _sweep(process, chain, step.values if solved is None else solved, tolerance, most)


def _unsettled(process: Process, step: _Step) -> NotConverged:
    advice = "Allow more iterations or a larger tolerance."
    if process.averaged:
        advice = "The mean cost may depend on where the process starts: give a discount below 1."
    elif process.discount == 1:
        advice = "A cycle may have a negative cost: give a discount below 1."
    return NotConverged(f"the values did not settle (error {step.error:.1e}). {advice}")


def _bar(progress: bool | None, stages: range | None = None) -> tqdm:
    hidden = None if progress is None else not progress
    return tqdm(stages, "dynamic programming", disable=hidden, delay=0 if progress else 1)
