"""Evaluate a CasADi SX function on many rows at once, one row in each vector lane."""

import math
from itertools import pairwise
from typing import Any

import casadi as ca
import numba
import numpy as np

from mpcloop.engine.arrays import side_by_side
from mpcloop.engine.codegen import library
from mpcloop.engine.codegen.calling import aligned_zeros, call_once
from mpcloop.engine.codegen.loops import Module
from mpcloop.engine.codegen.tape import Number, Place, Tape
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.codegen.tracing import trace
from mpcloop.problem import Array
from mpcloop.problem.symbols import column


class Vectorized:
    """Takes arrays of shape (n,) or (B, n), and returns one such array for each output.

    Matrices go in and come out flat, by rows. `kernel` runs on `size` doubles of memory, which
    start with one line for each input's entry and then one for each output's.
    """

    def __init__(self, function: ca.Function) -> None:
        self._function = function
        self._shapes = [(function.numel_in(i),) for i in range(function.n_in())]
        self._ends = np.cumsum([function.numel_out(i) for i in range(function.n_out())]).tolist()
        compiled = library.load(function.serialize(), self._build)
        self.kernel, self.size = compiled.address("kernel"), compiled.facts["size"]

    def __call__(self, *inputs: Any) -> Any:
        arrays = [np.asarray(value, float) for value in inputs]
        shapes = [array.shape for array in arrays]
        if shapes != self._shapes and [shape[-1:] for shape in shapes] != self._shapes:
            sizes = [size for (size,) in self._shapes]
            raise ValueError(f"expected inputs of sizes {sizes}, got shapes {shapes}")
        rows = np.concatenate(arrays) if shapes == self._shapes else side_by_side(*arrays)
        results = np.empty((*rows.shape[:-1], self._ends[-1]))
        evaluate(self.kernel, self.size, math.prod(rows.shape[:-1]), rows.ravel(), results.ravel())
        if len(self._ends) == 1:
            return results
        return tuple(results[..., start:end] for start, end in pairwise([0, *self._ends]))

    def _build(self) -> tuple[str, dict[str, Any]]:
        symbols = self._function.sx_in()
        flat = [
            column([ca.vec(matrix.T) for matrix in matrices])
            for matrices in (symbols, self._function.call(symbols))
        ]
        tape, taken = Tape(LANES), flat[0].numel()

        def emit(_: int, entry: int, value: Number) -> None:
            tape.store(Place(False, (taken + entry) * LANES), value)

        loads = [tape.load(Place(False, i * LANES)) for i in range(taken)]
        trace(tape, ca.Function("rows", [flat[0]], [flat[1]], {"cse": True}), [loads], emit)
        module = Module((taken + flat[1].numel()) * LANES)
        module.add("kernel", tape)
        return module.text, {"size": module.size}


def vectorize(function: ca.Function) -> Vectorized:
    return Vectorized(function)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def evaluate(kernel: int, size: int, count: int, flat_rows: Array, flat_results: Array) -> None:
    """Run a `Vectorized`'s kernel on `count` rows, from Python or from compiled code."""
    if not count:
        return
    memory = aligned_zeros(size)
    taken, given = len(flat_rows) // count, len(flat_results) // count
    for first in range(0, count, LANES):
        for lane in range(LANES):
            row = flat_rows[min(first + lane, count - 1) * taken :]
            for i in range(taken):
                memory[i * LANES + lane] = row[i]
        call_once(kernel, memory)
        for lane in range(min(LANES, count - first)):
            for i in range(given):
                flat_results[(first + lane) * given + i] = memory[(taken + i) * LANES + lane]
