"""How many solves a round can afford. They are counted and not timed, so that a seed repeats."""

from mpcloop.problem import Model

WORK = 2.2e10  # about two seconds
MOST_SOLVES = 600_000
ROLLOUT = 150  # what deciding discrete actions by simulation adds to a solve, in iterations
EVALUATION = 50  # what each candidate adds, where continuous actions have to be solved for it


def affordable(model: Model, iterations: float = 10) -> float:
    schema = model.schema
    counts = [len(values) for values in schema.values if values is not None]
    if schema.discrete.all():
        iterations += ROLLOUT
    elif counts:
        iterations += EVALUATION * (1 + sum(counts) - len(counts))
    size = schema.states.size + schema.actions.size
    stage = 100 + model.program.stage.function.n_instructions() + size**3 / 4
    return min(WORK / (7000 + (iterations + 1) * schema.horizon * stage), MOST_SOLVES)
