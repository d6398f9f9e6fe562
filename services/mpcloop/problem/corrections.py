"""The parameters that `learn_corrections()` adds, and the terms that they make."""

from dataclasses import dataclass, field, replace

import casadi as ca
import numpy as np

from mpcloop.problem.arguments import CORRECTION_PREFIX
from mpcloop.problem.declarations import Declarations, Parameter, fields
from mpcloop.problem.kinks import Smoother
from mpcloop.problem.schema import Learnable, Role
from mpcloop.problem.symbols import column

NOISE_FACTORS = (-6.0, 6.0)  # as logarithms


@dataclass(frozen=True)
class Corrections:
    bias: ca.SX | float = 0.0
    stage_cost: ca.SX | float = 0.0
    terminal_cost: ca.SX | float = 0.0
    initial_cost: ca.SX | float = 0.0
    sensor_noise: ca.SX | float = 0.0
    process_noise: ca.SX | float = 0.0
    backoffs: dict[int, ca.SX] = field(default_factory=dict)  # by the relation's index
    widths: dict[str, ca.SX] = field(default_factory=dict)  # by the cost's name


def with_corrections(d: Declarations) -> tuple[Declarations, Corrections]:
    """Return the declarations with θ extended, and the terms to add to the MPC."""
    if not d.corrections:
        return d, Corrections()
    parameters = dict(d.parameters)

    def add(
        role: Role, *shape: int, limit: str | None = None, bounds: tuple = (-np.inf, np.inf)
    ) -> ca.SX:
        name = CORRECTION_PREFIX + role + (f".{limit}" if limit else "")
        symbol = ca.SX.sym(name, *shape)
        zeros = np.zeros(symbol.numel())
        parameters[name] = Parameter(
            symbol, shape, zeros, zeros + bounds[0], zeros + bounds[1], Learnable(role, True, limit)
        )
        return symbol

    def quadratic(z: ca.SX, hessian: Role, gradient: Role) -> ca.SX:
        n = z.numel()
        return ca.dot(z, add(hessian, n, n) @ z) / 2 + ca.dot(add(gradient, n), z)

    bias = add(Role.BIAS, d.x.numel())
    backoffs: dict[int, ca.SX] = {}
    for name in dict.fromkeys(row.name for row in d.relations if row.penalty is not None):
        rows = [i for i, row in enumerate(d.relations) if row.name == name]
        symbols = ca.vertsplit(add(Role.BACKOFF, len(rows), limit=name))
        backoffs.update(zip(rows, symbols, strict=True))
    widths = {}
    for name, cost in d.costs.items():
        if hinges := Smoother(name, d.decisions).cost(cost).hinges_on(d.x):
            widths[name] = add(Role.WIDTH, len(hinges), limit=name, bounds=(0, np.inf))
    corrections = Corrections(
        bias,
        quadratic(column([d.x, d.u]), Role.STAGE_HESSIAN, Role.STAGE_GRADIENT),
        quadratic(d.x, Role.TERMINAL_HESSIAN, Role.TERMINAL_GRADIENT),
        quadratic(d.x, Role.INITIAL_HESSIAN, Role.INITIAL_GRADIENT) + add(Role.INITIAL_OFFSET),
        backoffs=backoffs,
        widths=widths,
    )
    if sensors := fields("measurement", d.measurements).size:
        corrections = replace(
            corrections,
            sensor_noise=add(Role.SENSOR_NOISE, sensors, bounds=NOISE_FACTORS),
            process_noise=add(Role.PROCESS_NOISE, d.x.numel(), bounds=NOISE_FACTORS),
        )
    return replace(d, parameters=parameters), corrections
