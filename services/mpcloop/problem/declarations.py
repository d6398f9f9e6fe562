"""A problem as it was stated, before it is checked as a whole."""

from dataclasses import dataclass, field
from typing import Any

import casadi as ca

from mpcloop.problem.fields import Array, Fields, Shape
from mpcloop.problem.schema import Learnable
from mpcloop.problem.symbols import column

WINDOW = 8  # past steps that the estimator fits


@dataclass(frozen=True)
class Variable:
    symbol: ca.SX
    shape: Shape

    @property
    def flat(self) -> ca.SX:
        return ca.vec(self.symbol.T)  # by rows


@dataclass(frozen=True)
class State(Variable):
    periodic: bool


@dataclass(frozen=True)
class Past(State):
    origin: ca.SX  # the entry of a state or an action that this is an earlier value of


@dataclass(frozen=True)
class Action(Variable):
    change: ca.SX  # stands for the move since the previous action
    lower: ca.SX
    upper: ca.SX
    max_change: Array
    explore: Array
    guess: Array | None
    safe: Array | None
    values: Array | None  # sorted; None for a continuous action


@dataclass(frozen=True)
class Parameter(Variable):
    initial: Array
    lower: Array
    upper: Array
    learnable: Learnable


@dataclass(frozen=True)
class Disturbance(Variable):
    values: ca.SX  # one column for each branch
    weights: ca.SX  # they add up to 1
    branch_steps: int
    fitted: bool

    @property
    def mean(self) -> ca.SX:
        return self.values @ self.weights


@dataclass(frozen=True)
class Relation:
    """One row: h ≤ 0, or h = 0."""

    name: str
    h: ca.SX
    equality: bool
    penalty: ca.SX | None  # None: hard
    at_end: bool
    probability: float | None = None


@dataclass(frozen=True)
class Integration:
    method: str
    substeps: int


@dataclass(frozen=True)
class Measurement:
    h: ca.SX
    shape: Shape
    noise: ca.SX


@dataclass(frozen=True)
class Estimation:
    """The dicts are by state, as given."""

    window: int = WINDOW
    offset_free: bool = False
    process_noise: dict[str, Any] = field(default_factory=dict)
    initial: dict[str, Any] = field(default_factory=dict)
    uncertainty: dict[str, Any] = field(default_factory=dict)
    bounds: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Prediction:
    past: int
    quantile: Array | None
    inputs: ca.SX  # forecasts that act on the outputs


@dataclass
class Declarations:
    name: str
    horizon: int
    dt: float | None
    discount: float
    states: dict[str, State] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)
    forecasts: dict[str, Variable] = field(default_factory=dict)
    constants: dict[str, Variable] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    disturbances: dict[str, Disturbance] = field(default_factory=dict)
    noise: dict[str, ca.SX] = field(default_factory=dict)  # deviations of each step, by state
    feedback: Array | None = None
    steps: dict[str, ca.SX] = field(default_factory=dict)
    rates: dict[str, ca.SX] = field(default_factory=dict)
    integration: Integration | None = None
    costs: dict[str, ca.SX] = field(default_factory=dict)
    terminal_costs: dict[str, ca.SX] = field(default_factory=dict)
    relations: list[Relation] = field(default_factory=list)
    objective: ca.SX | None = None
    steady_state: tuple[Any, Any, Any] | None = None  # state, action and forecast, as given
    corrections: bool = False
    measurements: dict[str, Measurement] = field(default_factory=dict)
    estimation: Estimation | None = None
    prediction: Prediction | None = None

    @property
    def x(self) -> ca.SX:
        return stack(self.states)

    @property
    def u(self) -> ca.SX:
        return stack(self.actions)

    @property
    def p(self) -> ca.SX:
        return stack(self.forecasts)

    @property
    def c(self) -> ca.SX:
        return stack(self.constants)

    @property
    def theta(self) -> ca.SX:
        return stack(self.parameters)

    @property
    def w(self) -> ca.SX:
        return stack(self.disturbances)

    @property
    def change(self) -> ca.SX:
        return column([action.change for action in self.actions.values()])

    @property
    def decisions(self) -> ca.SX:
        return column([self.x, self.u, self.change])

    @property
    def action_bounds(self) -> tuple[ca.SX, ca.SX]:
        actions = self.actions.values()
        return column([a.lower for a in actions]), column([a.upper for a in actions])


def stack(variables: dict) -> ca.SX:
    return column([variable.flat for variable in variables.values()])


def fields(kind: str, variables: dict) -> Fields:
    return Fields(kind, {name: variable.shape for name, variable in variables.items()})
