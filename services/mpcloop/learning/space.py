"""Coordinates in which θ is searched: centred on a θ, and scaled by their effect on the actions.

A cost correction ½zᵀHz + gᵀz is moved as ½|R(z − z̄)|² + g̃ᵀz. So H stays semidefinite, and curvature
can change without pushing the plant away from z̄, where it usually is.
"""

from dataclasses import dataclass

import numpy as np

from mpcloop.learning.equations import Equations, previous_or_same
from mpcloop.learning.predictor import longest_moves
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, Indices, Role, Schema

# From the parts of θ that gain the most for the least data to those that need the most.
# Declared learnables come first if the dynamics do not hold them, and last if they do.
TIERS = (
    (Role.BACKOFF, Role.WIDTH),
    (Role.STAGE_GRADIENT, Role.TERMINAL_GRADIENT),
    (Role.BIAS,),
    (Role.SENSOR_NOISE, Role.PROCESS_NOISE),
    (Role.STAGE_HESSIAN, Role.TERMINAL_HESSIAN),
    (),
)
GRADIENT_OF = {
    Role.STAGE_HESSIAN: Role.STAGE_GRADIENT,
    Role.TERMINAL_HESSIAN: Role.TERMINAL_GRADIENT,
}
COST_REACH = 20.0  # deviations of the stage cost, over one deviation of a state or action
UNIT_MOVE = 0.2  # a unit step changes the actions by this share of an ordinary move
# Near a switch of the policy, the least step makes an action jump. That must not set the scale.
JUMP = 0.5  # of an ordinary move: the most that one action counts for


def entries(schema: Schema, *roles: Role) -> Indices:
    """Return the places in θ of the blocks with these roles."""
    blocks = [
        place for n, place in schema.theta.slices.items() if schema.learnables[n].role in roles
    ]
    return np.r_[np.zeros(0, np.intp), *blocks]


def tiers(schema: Schema) -> list[Indices]:
    """Return the entries of θ that may be tuned, tier by tier. H counts its upper triangle."""
    allowed = schema.theta_lower < schema.theta_upper
    smooth = np.r_[~schema.periodic, np.ones(schema.actions.size, bool)]  # no seam in z
    for name, place in schema.theta.slices.items():
        learnable, shape = schema.learnables[name], schema.theta.shapes[name]
        allowed[place] &= learnable.tune
        if learnable.role in GRADIENT_OF:
            allowed[place] &= np.triu(np.outer(smooth[: shape[0]], smooth[: shape[0]])).ravel()
        elif learnable.role in GRADIENT_OF.values():
            allowed[place] &= smooth[: shape[0]]
    found, declared = [entries(schema, *roles) for roles in TIERS], entries(schema, Role.DECLARED)
    found[0] = np.r_[found[0], declared[~schema.in_dynamics[declared]]]
    found[-1] = declared[schema.in_dynamics[declared]]
    return [tier[allowed[tier]] for tier in found if allowed[tier].any()]


def limit_noise(twin: Twin) -> Array:
    """Return a θ-sized vector: for each back-off, how much one disturbance moves its limit."""
    equations, schema, data = twin.equations, twin.equations.schema, twin.data
    noise = np.zeros(schema.theta.size)
    if len(entries(schema, Role.BACKOFF)):
        previous = previous_or_same(data.previous_action, data.action)
        rest = data.action, previous, data.present, twin.fit.theta, data.constants
        calm = data.next_state - twin.disturbances.errors
        moved = equations.limits(data.next_state, *rest) - equations.limits(calm, *rest)
        for name, learnable in schema.learnables.items():
            rows = [i for i, limit in enumerate(schema.limits) if limit.name == learnable.limit]
            if rows:
                noise[schema.theta.slices[name]] = np.nan_to_num(moved[:, rows].std(axis=0))
    return noise


def longest_steps(twin: Twin, visited: Transitions, roots: bool = False) -> Array:
    """Return a θ-sized vector of the longest steps that make sense; with `roots`, in R for H.

    Without these, an entry that hardly matters would drift until it ruled states not yet seen.
    """
    schema, z = twin.equations.schema, _z_scale(twin, visited)
    money = COST_REACH * (twin.costs(visited).std() or twin.costs(twin.data).std() or 1.0)
    steps = np.full(schema.theta.size, 1e6)
    steps[entries(schema, Role.WIDTH)] = money
    backoffs = entries(schema, Role.BACKOFF)
    noise = limit_noise(twin)[backoffs]
    steps[backoffs] = np.where(noise > 0, 2 * noise, z.max())
    for hessian, gradient in GRADIENT_OF.items():
        unit = z[: len(entries(schema, gradient))]
        curvatures = money / np.outer(unit, unit).ravel()
        steps[entries(schema, hessian)] = np.sqrt(money) if roots else curvatures
        steps[entries(schema, gradient)] = money / unit
    bias = entries(schema, Role.BIAS)
    steps[bias] = twin.state_scale[: len(bias)]
    declared = entries(schema, Role.DECLARED)
    guessed = declared[schema.theta_initial[declared] != 0]
    steps[guessed] = np.abs(schema.theta_initial[guessed])
    if predictor := twin.equations.model.predictor:
        steps[predictor.place] = longest_moves(
            predictor, twin.data, twin.disturbances.errors
        ).ravel()
    return np.minimum(steps, (schema.theta_upper - schema.theta_lower) / 4)


def _z_scale(twin: Twin, visited: Transitions) -> Array:
    states = np.maximum(visited.state.std(axis=0), twin.state_scale / 4)
    return np.r_[states, twin.equations.action_scale(visited)]


@dataclass(eq=False)
class Space:
    equations: Equations
    centre: Array  # the θ at the origin
    entries: Indices
    scales: Array
    z_mean: Array
    z_scale: Array

    @classmethod
    def around(cls, twin: Twin, theta: Array, chosen: Indices, visited: Transitions) -> "Space":
        """Scale the `chosen` entries on `visited` states, and leave out those that do nothing."""
        z_mean, ones = np.c_[visited.state, visited.action].mean(axis=0), np.ones(len(chosen))
        space = cls(twin.equations, theta, chosen, ones, z_mean, _z_scale(twin, visited))
        high = longest_steps(twin, visited, roots=True)[chosen]
        low = np.minimum(high, 1e4) * 1e-8
        for _ in range(6):
            middle = np.sqrt(low * high)
            enough = space._effects(middle, visited) > UNIT_MOVE
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        noise = limit_noise(twin)[chosen]
        scales = np.where(noise > 0, noise / 2, high)
        useful = space._effects(2 * scales, visited) > UNIT_MOVE / 10
        space.entries, space.scales = chosen[useful], scales[useful]
        return space

    def thetas(self, points: Array) -> Array:
        """Return a valid θ for each row of `points` (P, len(entries))."""
        schema = self.equations.schema
        moves = np.zeros((len(points), len(self.centre)))
        moves[:, self.entries] = points * self.scales
        thetas = self.centre + moves
        for hessian, gradient in GRADIENT_OF.items():
            block, slope = entries(schema, hessian), entries(schema, gradient)
            if moves[:, block].any():
                size = len(slope)
                old = self.centre[block].reshape(size, size)
                new = self._curved(old, moves[:, block].reshape(-1, size, size))
                thetas[:, block] = new.reshape(len(points), -1)
                thetas[:, slope] -= (new - old) @ self.z_mean[:size]
        return schema.project_theta(thetas)

    def _curved(self, hessian: Array, moves: Array) -> Array:
        units = np.outer(self.z_scale[: len(hessian)], self.z_scale[: len(hessian)])
        values, vectors = np.linalg.eigh(hessian * units)
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        root = root + moves + np.triu(moves, 1).mT
        return root @ root / units

    def _effects(self, steps: Array, visited: Transitions) -> Array:
        """Return how far a step along each coordinate, either way, moves the actions."""
        points = np.vstack([np.zeros(len(steps)), np.diag(steps), -np.diag(steps)])
        moves = action_moves(self.equations, visited, self.thetas(points), JUMP)
        return moves.reshape(2, -1).max(axis=0)


def action_moves(
    equations: Equations, data: Transitions, thetas: Array, most: float = np.inf
) -> Array:
    """Return how far each later θ's actions are from the first's, as an RMS in ordinary moves."""
    actions = equations.decide(data, thetas).action.reshape(len(thetas), len(data), -1)
    moves = (actions[1:] - actions[0]) / equations.action_scale(data)
    return np.sqrt((np.minimum(np.abs(moves), most) ** 2).mean(axis=(1, 2)))
