"""How a solve can end."""

from enum import StrEnum


class Status(StrEnum):
    """How a solve ended. `advice` says what to do about it."""

    SOLVED = "solved"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    DEADLINE = "deadline"
    MAX_ITERATIONS = "max_iterations"
    UNDEFINED = "undefined"
    CONCAVE = "concave"

    @property
    def advice(self) -> str:
        return _ADVICE[self]


_ADVICE = {
    Status.SOLVED: "A local minimum was found.",
    Status.INFEASIBLE: "No plan meets the hard limits. Limits on states are safer with prefer().",
    Status.UNBOUNDED: "The cost falls without end. Bound the actions, or give them a cost.",
    Status.DEADLINE: "Time ran out. Allow more, start warm, or shorten the horizon.",
    Status.MAX_ITERATIONS: "The search did not settle. Look for jumps or kinks in the dynamics "
    "and for an unstable integration, or give a better guess.",
    Status.UNDEFINED: "A function or its derivative is NaN or infinite. Check the state, and keep "
    "log, sqrt and divisions inside their domains with bounds or a guess.",
    Status.CONCAVE: "A penalty, or the weight of an abs, fmax or fmin, has the wrong sign at this "
    "forecast or θ.",
}
