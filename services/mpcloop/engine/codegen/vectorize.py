"""Evaluate a CasADi SX function on many rows at once, one row in each vector lane."""

from typing import Any

import casadi as ca
import numba
import numpy as np

from mpcloop.engine.codegen import library
from mpcloop.engine.codegen.calling import OPTIONS, aligned_zeros, call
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
        self._inputs = [function.numel_in(i) for i in range(function.n_in())]
        self._ends = np.cumsum([function.numel_out(i) for i in range(function.n_out())]).tolist()
        compiled = library.load(function.serialize(), self._build)
        self.kernel, self.size = (
            compiled.address("kernel"),
            compiled.facts["size"],
        )

    def __call__(self, *inputs: Any) -> Any:
        arrays = [np.asarray(value, dtype=float) for value in inputs]
        if [a.shape[-1:] for a in arrays] != [(size,) for size in self._inputs]:
            shapes = [a.shape for a in arrays]
            raise ValueError(f"expected inputs of sizes {self._inputs}, got shapes {shapes}")
        leading = np.broadcast_shapes(*(a.shape[:-1] for a in arrays))
        rows = np.empty((*leading, sum(self._inputs)))
        start = 0
        for array in arrays:
            rows[..., start : start + array.shape[-1]] = array
            start += array.shape[-1]
        results = np.empty((*leading, self._ends[-1]))
        count = int(np.prod(leading))
        flat = rows.reshape(count, start), results.reshape(count, self._ends[-1])
        _evaluate(self.kernel, aligned_zeros(self.size), _ONE_NODE, *flat)
        if len(self._ends) == 1:
            return results
        return tuple(np.split(results, self._ends[:-1], axis=-1))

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


_ONE_NODE = np.zeros(1, np.int64)


@numba.njit(cache=True, **OPTIONS)
def _evaluate(kernel: int, memory: Array, node: np.ndarray, rows: Array, results: Array) -> None:
    taken = rows.shape[1]
    for first in range(0, len(rows), LANES):
        for lane in range(LANES):
            row = min(first + lane, len(rows) - 1)
            for i in range(taken):
                memory[i * LANES + lane] = rows[row, i]
        call(kernel, memory.ctypes.data, node.ctypes.data, 1, 0)
        for lane in range(min(LANES, len(rows) - first)):
            for i in range(results.shape[1]):
                results[first + lane, i] = memory[(taken + i) * LANES + lane]
