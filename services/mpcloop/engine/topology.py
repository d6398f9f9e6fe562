"""A program's tree as the engine walks it: its own nodes, and then one terminal node a leaf."""

import numpy as np

from mpcloop.engine.driver.tables import SEGMENT, STATE
from mpcloop.problem import Indices, Program


class Topology:
    def __init__(self, program: Program) -> None:
        tree, count = program.tree, len(program.tree.parents)
        leaves = np.setdiff1d(np.arange(count), tree.parents)
        self._state_size = program.stage.function.numel_in("x")
        self.kinds = np.arange(count), count + np.arange(len(leaves))
        self.parents = np.concatenate([tree.parents, leaves])
        self.probabilities = np.concatenate([tree.probabilities, np.ones(len(leaves))])
        self.marks = np.concatenate([tree.marks, tree.marks[leaves]])
        self.marks[count:, 0] = 0

        total = len(self.parents)
        self.stages = np.concatenate([tree.stages, tree.stages[leaves] + 1])
        self.weights = np.ones(total)
        self.heirs = np.full(total, -1)  # each node's likeliest child
        for node in range(1, total):
            parent, chance = self.parents[node], self.probabilities[node]
            self.weights[node] = self.weights[parent] * program.discount * chance
            if self.heirs[parent] < 0 or chance > self.probabilities[self.heirs[parent]]:
                self.heirs[parent] = node
        # A step later, a node starts from its heir if that is its like, and else from itself.
        alike = (self.marks[self.heirs, 1:] == self.marks[:, 1:]).all(axis=1)
        shifts = alike & (self.heirs >= 0) & (self.heirs < count)
        self.sources = np.where(shifts, self.heirs, np.arange(total))

    def likeliest_path(self) -> tuple[Indices, Indices]:
        """Return, for each stage, the node that chooses its action and the node that ends it."""
        nodes = [0]
        while self.heirs[nodes[-1]] >= 0:
            nodes.append(self.heirs[nodes[-1]])
        path = np.array(nodes)
        firsts = np.unique(self.stages[path], return_index=True)[1]
        return path[firsts[:-1]], path[firsts[1:] - 1]

    def result_offsets(self, stage_size: int, terminal_size: int) -> Indices:
        """Return where each node lies in a result, and last the result's size."""
        sizes = np.repeat([stage_size, terminal_size], [len(own) for own in self.kinds])
        return STATE + self._state_size + np.concatenate([[0], np.cumsum(sizes)])

    def segments(self) -> np.ndarray:
        """Cut the tree into runs of only children."""
        count = len(self.kinds[0])
        parents = self.parents[:count]
        children = np.bincount(parents[1:], minlength=count)
        firsts = np.flatnonzero((parents < 0) | (children[parents] > 1))
        segments = np.zeros(len(firsts), SEGMENT)
        segments["first"], segments["count"] = firsts, np.diff(firsts, append=count)
        segments["parent"] = np.searchsorted(firsts, parents[firsts], side="right") - 1
        segments["probability"] = self.probabilities[firsts]
        below = self.heirs[firsts + segments["count"] - 1]
        segments["terminal"] = np.where(below >= count, below, -1)
        last_children = {parent: number for number, parent in enumerate(segments["parent"])}
        segments["last_child"][list(last_children.values())] = 1
        return segments
