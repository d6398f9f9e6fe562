"""A linear plant with two inputs, two outputs and four hidden states, and runs of it."""

import numpy as np

from mpcloop.learning import Transitions

A = np.array([[0.8, 0, 0.2, 0], [0, 0.85, 0, 0.15], [0, 0, 0.6, 0], [0, 0, 0, 0.5]])
B = np.array([[0.2, 0], [0, 0.15], [0.3, 0.3], [-0.2, 0.7]])


def impulse_response(steps):
    return np.array([(np.linalg.matrix_power(A, k) @ B)[:2] for k in range(steps)])


def excited(model, count, noise=0.05, feedback=0.0, seed=0):
    """Return transitions under random inputs, to which feedback on the outputs may be added."""
    schema, random, x = model.schema, np.random.default_rng(seed), np.zeros(4)
    states, actions = [schema.history.complete(x[:2])], []
    for _ in range(count):
        actions.append(random.uniform(-1, 1, 2) - feedback * x[:2])
        x = A @ x + B @ actions[-1] + noise * random.standard_normal(4)
        state = np.empty(schema.states.size)
        state[schema.history.sent] = x[:2]
        state[schema.history.places] = schema.history.following(states[-1], actions[-1])
        states.append(state)
    step, never = np.arange(count), np.zeros(count, bool)
    return Transitions(
        state=np.array(states[:-1]),
        action=np.array(actions),
        previous_action=np.full((count, 2), np.nan),
        forecast=np.zeros((count, 1, 0)),
        constants=np.zeros((count, 0)),
        next_state=np.array(states[1:]),
        cost=np.full(count, np.nan),
        terminal=never,
        last=never,
        episode=np.zeros(count, np.uint64),
        step=step,
        time=step * 1.0,
        version=np.zeros(count, np.int32),
    )


def shadow(loop, plant, actions):
    """Let the loop watch while the plant gets these actions."""
    link, cost, applied = loop.plant("watched"), None, None
    for action in actions:
        link.step(plant.state, cost=cost, applied=applied)
        cost, applied = plant.step(action), action
    link.end(plant.state, cost=cost, applied=applied)


def mean_cost(loop, plant, steps):
    link = loop.plant("scored", explore=False)
    return np.mean([plant.step(link.step(plant.state).action) for _ in range(steps)][20:])
