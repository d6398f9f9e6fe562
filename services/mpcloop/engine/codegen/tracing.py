"""Copy a CasADi SX function onto a tape. Every operation is lowered, or refused by name."""

import math
from collections.abc import Callable, Sequence

import casadi as ca

from mpcloop.engine.codegen.tape import Number, Tape
from mpcloop.problem import ProblemError

_SAME_NAME = """
    add sub mul div neg lt le eq ne fmin fmax sqrt fabs floor ceil copysign if_else_zero
    exp expm1 log log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
    erf hypot fmod remainder
"""
_DIRECT = {getattr(ca, f"OP_{name.upper()}"): name for name in _SAME_NAME.split()}
_DIRECT[ca.OP_CONSTPOW] = "pow"


def _erfinv(t: Tape, y: Number) -> Number:
    """Winitzki's approximation, polished by Halley's method."""
    log = t.apply("log", 1.0 - y * y)
    middle = 2 / (math.pi * 0.147) + log * 0.5
    square = t.apply("sqrt", middle * middle - log * (1 / 0.147)) - middle
    x: Number = t.apply("copysign", t.apply("sqrt", t.apply("fabs", square)), y)
    for _ in range(3):
        newton = (t.apply("erf", x) - y) * t.apply("exp", x * x) * (math.sqrt(math.pi) / 2)
        x = x - t.apply("div", newton, 1.0 + x * newton)
    return x


_COMPOSED: dict[int, Callable[..., Number]] = {
    ca.OP_ASSIGN: lambda t, a: a,
    ca.OP_LIFT: lambda t, a, b: a,
    ca.OP_SQ: lambda t, a: t.apply("mul", a, a),
    ca.OP_TWICE: lambda t, a: t.apply("add", a, a),
    ca.OP_INV: lambda t, a: t.apply("div", 1.0, a),
    ca.OP_SIGN: lambda t, a: t.apply("lt", 0.0, a) - t.apply("lt", a, 0.0),
    ca.OP_NOT: lambda t, a: t.apply("eq", a, 0.0),
    ca.OP_AND: lambda t, a, b: t.apply("if_else_zero", a, t.apply("ne", b, 0.0)),
    ca.OP_OR: lambda t, a, b: t.apply("fmax", t.apply("ne", a, 0.0), t.apply("ne", b, 0.0)),
    ca.OP_ERFINV: _erfinv,
}


def trace(
    tape: Tape,
    function: ca.Function,
    inputs: Sequence[Sequence[Number]],
    emit: Callable[[int, int, Number], None],
) -> None:
    """Call `emit(output, nonzero, value)` for each result, as soon as it is computed."""
    work: dict[int, Number] = {}
    for k in range(function.n_instructions()):
        op = function.instruction_id(k)
        reads, writes = function.instruction_input(k), function.instruction_output(k)
        if op in _DIRECT:
            work[writes[0]] = tape.apply(_DIRECT[op], *(work[i] for i in reads))
        elif op in _COMPOSED:
            work[writes[0]] = _COMPOSED[op](tape, *(work[i] for i in reads))
        elif op == ca.OP_INPUT:
            work[writes[0]] = inputs[reads[0]][reads[1]]
        elif op == ca.OP_CONST:
            work[writes[0]] = function.instruction_constant(k)
        elif op == ca.OP_OUTPUT:
            emit(writes[0], writes[1], work[reads[0]])
        else:
            raise ProblemError(f"{_describe(function, op)} cannot be compiled")


def _describe(function: ca.Function, op: int) -> str:
    if op == ca.OP_CALL:
        names = ", ".join(repr(callee.name()) for callee in function.find_functions(0))
        return f"the call to the CasADi function {names}"
    name = next(name for name in dir(ca) if name.startswith("OP_") and getattr(ca, name) == op)
    return f"the CasADi operation {name[3:].lower()!r}"
