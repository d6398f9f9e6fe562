"""Replace CasADi's interpolants in an expression with tables, which the engine can compile."""

from collections.abc import Callable

import casadi as ca
import numpy as np

from mpcloop.problem.errors import ProblemError
from mpcloop.problem.tables import Table, table

_KINDS = ("LinearInterpolant", "BSplineInterpolant")


def with_tables(expression: ca.SX, part: str) -> ca.SX:
    symbols = ca.symvar(expression)
    graph = ca.Function("graph", symbols, [expression])
    if not any(callee.class_name() in _KINDS for callee in graph.find_functions(0)):
        return expression
    work: dict[int, ca.SX] = {}
    result = ca.SX(expression)
    for k, node in enumerate(graph.instructions_sx().nonzeros()):
        op, reads, writes = (
            graph.instruction_id(k),
            graph.instruction_input(k),
            graph.instruction_output(k),
        )
        if op == ca.OP_OUTPUT:
            result[writes[1]] = work[reads[0]]
        elif op in (ca.OP_INPUT, ca.OP_CONST):
            work[writes[0]] = (
                symbols[reads[0]] if op == ca.OP_INPUT else ca.SX(graph.instruction_constant(k))
            )
        elif op == ca.OP_CALL:
            arguments = ca.vertcat(*(work[i] for i in reads))
            work.update(zip(writes, _called(node.which_function(), arguments, part), strict=True))
        else:
            apply = ca.SX.unary if len(reads) == 1 else ca.SX.binary
            work[writes[0]] = apply(op, *(work[i] for i in reads))
    return result


def _called(callee: ca.Function, arguments: ca.SX, part: str) -> list[ca.SX]:
    if callee.class_name() not in _KINDS:
        ends = np.cumsum([0, *(callee.nnz_in(i) for i in range(callee.n_in()))]).tolist()
        return ca.veccat(*callee.call(ca.vertsplit(arguments, ends))).nonzeros()
    if callee.n_in() > 1 or callee.size2_in(0) > 1:
        raise ProblemError(f"{part}: interpolant {callee.name()!r} must have its grid and values")
    return [each(arguments) for each in _tables(callee)]


def _tables(interpolant: ca.Function) -> list[Table]:
    """CasADi shows an interpolant's data only in its serialised form, as hexadecimal letters."""
    letters = np.frombuffer(interpolant.serialize({"debug": True}).encode(), np.uint8) - ord("a")
    content = (letters[::2] | letters[1::2] << 4).tobytes()

    def vector(name: str, kind: type = float, find: Callable = content.index) -> np.ndarray:
        start = find(name.encode() + b"VJ") + len(name) + 2
        count = int.from_bytes(content[start : start + 8], "little")
        return np.frombuffer(content, [("tag", "S1"), ("v", kind)], count, start + 8)["v"]

    outputs = interpolant.nnz_out(0)
    if interpolant.class_name() == "LinearInterpolant":
        grids = np.split(vector("Interpolant::grid"), vector("Interpolant::offset", int)[1:-1])
        values = vector("Interpolant::values").reshape((outputs, *map(len, grids)), order="F")
        return [table(grids, one, "linear") for one in values]
    knots = np.split(vector("BSplineCommon::knots"), vector("BSplineCommon::offset", int)[1:-1])
    degrees = vector("BSplineCommon::degree", int).tolist()
    counts = [len(axis) - degree - 1 for axis, degree in zip(knots, degrees, strict=True)]
    # A spline that was ever differentiated holds its derivatives, between its knots and these.
    flat = vector("BSpline::coeffs", find=content.rindex)
    coefficients = flat.reshape((outputs, *counts), order="F")
    return [Table(knots, degrees, one) for one in coefficients]
