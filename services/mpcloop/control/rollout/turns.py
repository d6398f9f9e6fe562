"""Rollout, one decision at a time.

Each decision tries its other options, knowing the decisions before it, and a base policy makes all
those after it. So m decisions with n options take 1 + m·(n − 1) evaluations and not n^m. The best
plan so far always stays a candidate, so the answer is never worse than the base policy's.

`decide_in_turn` runs compiled where its completion does, and otherwise as plain Python.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from mpcloop.engine.codegen.calling import now, pasted
from mpcloop.problem import Array, Indices

TIE = 1e-9
PLACE, SHIFT = range(2)  # of a trial: the move that it changes, and by how many options

# (fill, *arguments). `fill(moves, *arguments)` fills in the NaNs of the moves, and prices them.
Completion = tuple

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


class Plans(NamedTuple):
    """Candidates for B plants. Row r is for plant r mod B."""

    moves: Array  # (rows, stages · actions)
    cost: Array
    breach: Array  # of hard limits, which counts before any cost


class Choices(NamedTuple):
    """Action i takes the first `counts[i]` of `values[i]`, or is continuous if that is none."""

    values: Array
    counts: Indices
    given: Array  # (B, stages · actions): the moves that are decided already, and NaN


def trials_of(counts: Indices, stages: int) -> Indices:
    """List the trials of each turn, in order."""
    places = enumerate(np.tile(counts, stages).tolist())
    trials = [(place, shift) for place, count in places for shift in range(1, count)]
    return np.array(trials, np.intp).reshape(-1, 2)


def complete(completion: Completion, moves: Array) -> Plans:
    return completion[0](moves, *completion[1:])


def clock() -> float:
    return time.monotonic()


@overload(clock)
def _compiled_clock() -> Callable:
    return lambda: now()


@pasted
def decide_in_turn(
    best: Plans, choices: Choices, trials: Indices, completion: Any, ahead: int, due: float
) -> tuple[int, bool]:
    """Improve `best` in place. Return how many trials counted, and whether any of them won.

    Most turns change nothing, so `ahead` trials are completed at once. Those that come after a
    turn that did are made again.
    """
    standing, done, changed, improved = best.moves.copy(), 0, False, False
    while done < len(trials) and clock() < due:
        coming = trials[done : done + ahead]
        found = complete(completion, _beginnings(standing, choices, coming))
        for number in range(len(coming)):
            changed |= keep_better(best, found, number)
            done += 1
            if changed and (done == len(trials) or trials[done, SHIFT] == 1):
                standing, changed, improved = best.moves.copy(), False, True
                break
    return done, improved


@compiled
def keep_better(best: Plans, found: Plans, number: int) -> bool:
    """Give each plant its candidate of that number, if it is better. Return whether any was."""
    plants, changed = len(best.cost), False
    for plant in range(plants):
        changed |= keep_row(best, plant, found, number * plants + plant)
    return changed


@compiled
def keep_row(best: Plans, plant: int, found: Plans, row: int) -> bool:
    """Give one plant that candidate, if it is better. Return whether it was."""
    cost, breach = found.cost[row], found.breach[row]
    cheaper = cost + TIE * abs(cost) < best.cost[plant]
    better = breach < best.breach[plant] or (breach == best.breach[plant] and cheaper)
    if better:
        best.cost[plant], best.breach[plant] = cost, breach
        for place in range(best.moves.shape[1]):
            best.moves[plant, place] = found.moves[row, place]
    return better


@compiled
def _beginnings(standing: Array, choices: Choices, trials: Indices) -> Array:
    """Return each trial's moves: those that stand before its place, another there, and then NaN."""
    values, counts, given = choices
    plants, places = given.shape
    moves = np.empty((len(trials) * plants, places))
    for row in range(len(moves)):
        plant, last = row % plants, trials[row // plants, PLACE]
        for place in range(places):
            moves[row, place] = given[plant, place]
        for place in range(last + 1):
            i = place % len(counts)
            if counts[i] and np.isnan(given[plant, place]):
                moves[row, place] = standing[plant, place]
                for option in range(counts[i] if place == last else 0):
                    if values[i, option] == standing[plant, place]:
                        shifted = option + trials[row // plants, SHIFT]
                        moves[row, place] = values[i, shifted % counts[i]]
    return moves
