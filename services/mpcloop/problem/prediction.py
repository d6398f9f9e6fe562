"""Freeze a problem that says `predict`.

It becomes two models. One describes the plant to everything else: its state holds the window, and
its dynamics are a one-step regression, from which the learner makes its twin. The other is the
chain that the engine solves, which is several times faster than one dense stage.
"""

from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem import arguments as check
from mpcloop.problem.declarations import Declarations, Parameter, Prediction, State, Variable
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.fields import Array, Indices
from mpcloop.problem.freeze import freeze
from mpcloop.problem.model import Model, Predictor
from mpcloop.problem.past import delayed, past_last
from mpcloop.problem.schema import Learnable, Role
from mpcloop.problem.symbols import column

PHI, STEP, PENDING, GAINS = "predictor", "predictor.step", "predictor.pending", "predictor.gains"
MOST_OUTPUTS = 200  # over the whole horizon


def declare_prediction(past: Any, quantile: Any, inputs: Any) -> Prediction:
    if quantile is not None:
        quantile = check.array(quantile, "the quantile")
        if not ((quantile > 0) & (quantile < 1)).all():
            raise ProblemError("the quantile must lie between 0 and 1")
    given = [] if inputs is None else inputs if isinstance(inputs, list | tuple) else [inputs]
    forecasts = column([check.expression(part, "an input of predict()") for part in given])
    return Prediction(check.count(past, "past"), quantile, forecasts)


def freeze_prediction(d: Declarations, stated: Prediction) -> Model:
    outputs = {name: s for name, s in d.states.items() if name not in d.steps | d.rates}
    _validate(d, outputs)
    y = column([state.symbol for state in outputs.values()])
    v, ny = column([d.u, stated.inputs]), y.numel()
    forecasts = _places(stated.inputs, d.p)

    plant = _copy(d)
    earlier = [delayed(plant, y, k) for k in range(1, stated.past)]
    window = column([y, *earlier, *(delayed(plant, d.u, k + 1) for k in range(stated.past))])
    phi = plant.parameters[PHI] = _matrix(PHI, d.horizon, ny, window.numel(), v.numel(), True)
    step = plant.parameters[STEP] = _matrix(STEP, 1, ny, window.numel(), v.numel(), False)
    plant.steps |= _by_name(outputs, step.symbol @ column([window, v, 1]))
    model, chain = freeze(plant), _chain(d, outputs, v)

    quantile = stated.quantile
    predictor = Predictor(
        stated.past,
        None if quantile is None else check.spread(quantile, (ny,), "the quantile"),
        _places(y, plant.x),
        _places(window, plant.x),
        forecasts,
        model.schema.theta.slices[PHI],
        (phi.shape[0], phi.shape[1]),
        chain,
    )
    return replace(model, program=chain.program, predictor=predictor)


def _validate(d: Declarations, outputs: dict[str, State]) -> None:
    if not outputs or not d.actions:
        raise ProblemError("predict() needs an action, and a state that has no step() or ode()")
    obstacles = {
        "measure(): declare what the plant sends as states": d.measurements,
        "learn_corrections(): Φ has its own offsets, which are tuned": d.corrections,
        "disturbance() or noise(): fit a quantile instead": d.disturbances or d.noise,
        "discrete actions": any(action.values is not None for action in d.actions.values()),
        "periodic outputs": any(state.periodic for state in outputs.values()),
        f"a part named {PHI!r}": any(
            name.partition(".")[0] == PHI for name in d.parameters | d.states | d.forecasts
        ),
    }
    for what, present in obstacles.items():
        if present:
            raise ProblemError(f"predict() does not go with {what}")
    size = d.horizon * sum(state.symbol.numel() for state in outputs.values())
    if size > MOST_OUTPUTS:
        raise ProblemError(f"outputs times horizon is {size}; predict() takes {MOST_OUTPUTS}")


def _chain(d: Declarations, outputs: dict[str, State], v: ca.SX) -> Model:
    chain, ny = _copy(d), sum(state.symbol.numel() for state in outputs.values())
    size = d.horizon * ny
    pending, gains = ca.SX.sym(PENDING, size), ca.SX.sym(GAINS, size * v.numel())
    chain.states[PENDING] = State(pending, (size,), False)
    chain.forecasts[GAINS] = Variable(gains, (gains.numel(),))
    past_last(chain)
    moved = column([pending + ca.reshape(gains, v.numel(), size).T @ v, ca.SX.zeros(ny)])
    chain.steps |= _by_name(outputs, moved[:ny]) | {PENDING: moved[ny:]}
    return freeze(replace(chain, steady_state=None))


def _matrix(name: str, steps: int, ny: int, width: int, nv: int, tune: bool) -> Parameter:
    """Until it is fitted, it predicts no change. Its bounds keep it causal."""
    initial = np.tile(np.eye(ny, width + steps * nv + 1), (steps, 1))
    reach: Array = np.full(initial.shape, np.inf)
    reach[:, width:-1][np.kron(np.tri(steps), np.ones((ny, nv))) == 0] = 0
    symbol, learnable = ca.SX.sym(name, *initial.shape), Learnable(Role.DECLARED, tune)
    return Parameter(
        symbol, initial.shape, initial.ravel(), -reach.ravel(), reach.ravel(), learnable
    )


def _by_name(states: dict[str, State], values: ca.SX) -> dict[str, ca.SX]:
    ends = np.cumsum([0, *(state.symbol.numel() for state in states.values())]).tolist()
    return dict(zip(states, ca.vertsplit(values, ends), strict=True))


def _places(entries: ca.SX, among: ca.SX) -> Indices:
    index = {entry.element_hash(): i for i, entry in enumerate(among.nonzeros())}
    if any(entry.element_hash() not in index for entry in entries.nonzeros()):
        raise ProblemError("the inputs of predict() must be forecasts of this problem")
    return np.array([index[entry.element_hash()] for entry in entries.nonzeros()], np.intp)


def _copy(d: Declarations) -> Declarations:
    copied: dict[str, Any] = {
        part: dict(getattr(d, part)) for part in ("states", "steps", "parameters", "forecasts")
    }
    return replace(d, **copied)
