"""Copy a CasADi SX function onto a tape. Every operation is lowered, or refused by name."""

import math
from collections.abc import Callable, Sequence
from itertools import islice

import casadi as ca

from mpcloop.engine.codegen.tape import Number, Place, Routine, Tape
from mpcloop.problem import ProblemError, calls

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
    nodes = function.instructions_sx() if function.find_functions(0) else None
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
        elif op == ca.OP_CALL and nodes is not None:
            results = _call(tape, nodes[k].which_function(), [work[i] for i in reads])
            work.update(zip(writes, results, strict=True))
        else:
            name = next(n for n in dir(ca) if n.startswith("OP_") and getattr(ca, n) == op)
            raise ProblemError(f"the CasADi operation {name[3:].lower()!r} cannot be compiled")


def _call(tape: Tape, callee: ca.Function, arguments: Sequence[Number]) -> list[Number]:
    name = callee.name()
    if name.startswith(calls.LOOKUP):
        if name not in tape.tables:
            tape.tables[name] = calls.lookup_data(callee)
        return [tape.apply("lookup", arguments[0], detail=name)]
    if name.startswith(calls.SETTLE):
        return _repeat(tape, callee, arguments)
    if not callee.is_a("SXFunction"):
        raise ProblemError(f"the call to the {callee.class_name()} {name!r} cannot be compiled")
    flat = iter(arguments)
    inputs = [list(islice(flat, callee.nnz_in(i))) for i in range(callee.n_in())]
    results: dict[tuple[int, int], Number] = {}
    trace(
        tape, callee, inputs, lambda output, entry, value: results.update({(output, entry): value})
    )
    return [results[key] for key in sorted(results)]


def _repeat(tape: Tape, callee: ca.Function, arguments: Sequence[Number]) -> list[Number]:
    """The routine's frame holds z, the parameters, and then its other results."""
    body, carried = Tape(tape.width), callee.nnz_in(0)
    given = [body.load(Place(True, line * tape.width)) for line in range(len(arguments))]
    results = _call(body, callee.find_functions(0)[0], given)
    lines = [*range(carried), *range(len(given), len(given) + len(results) - carried)]
    for line, result in zip(lines, results, strict=True):
        body.store(Place(True, line * tape.width), result)
    routine = Routine(callee.name(), body, lines[-1] + 1, calls.MOST_REPEATS)
    run = tape.apply("repeat", *arguments, detail=routine)
    return [tape.apply("result", run, detail=(routine.name, line)) for line in lines]
