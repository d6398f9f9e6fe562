"""Model fitting alone: the baseline that other methods are measured against."""

from mpcloop.learning.fitting import fit_model
from mpcloop.learning.methods.method import Lesson, Method, Proposal


class OneStepFit(Method):
    """Least squares on the error in each next state."""

    def propose(self, lesson: Lesson) -> Proposal:
        fitted = fit_model(self.equations, lesson.data, lesson.fitted, steps=self.steps()).theta
        return Proposal(self.equations.refitted(lesson.theta, fitted), fitted)

    def steps(self) -> int:
        return 1


class MultiStepFit(OneStepFit):
    """Least squares on free runs as long as the horizon, which sensor noise biases less."""

    def steps(self) -> int:
        return self.schema.horizon
