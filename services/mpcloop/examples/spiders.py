"""Spiders catch flies on a grid: rollout on a plain Python simulator, one spider at a time.

A state is (spiders, flies), each a tuple of (x, y). Every step costs 1 until no fly is left.
"""

from dataclasses import dataclass

import numpy as np

Place = tuple[int, int]
State = tuple[tuple[Place, ...], tuple[Place, ...]]
MOVES = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))


@dataclass(frozen=True)
class Hunt:
    width: int
    height: int
    flies_move: bool = True

    def step(
        self, state: State, moves: tuple, rng: np.random.Generator
    ) -> tuple[State, float, bool]:
        spiders = tuple(map(self._moved, state[0], moves))
        flies = [fly for fly in state[1] if fly not in spiders]
        if self.flies_move:
            flies = [self._moved(fly, MOVES[int(len(MOVES) * rng.random())]) for fly in flies]
        free = tuple(fly for fly in flies if fly not in spiders)
        return (spiders, free), 1.0, not free

    def _moved(self, place: Place, move: Place) -> Place:
        x, y = place[0] + move[0], place[1] + move[1]
        return (x, y) if 0 <= x < self.width and 0 <= y < self.height else place


def greedy(state: State) -> list[Place]:
    """Send each spider towards its nearest fly, along the axis with the longer way to go."""
    moves = []
    for x, y in state[0]:
        _, dx, dy = min((abs(u - x) + abs(v - y), u - x, v - y) for u, v in state[1])
        across = abs(dx) >= abs(dy)
        moves.append(((dx > 0) - (dx < 0), 0) if across else (0, (dy > 0) - (dy < 0)))
    return moves
