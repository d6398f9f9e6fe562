"""Model fitting alone: the baseline that other methods are measured against."""

import numpy as np

from mpcloop.learning.fitting import fit_model
from mpcloop.learning.methods.method import Lesson, Method, Proposal


class OneStepFit(Method):
    """Least squares on the error in each next state."""

    def propose(self, lesson: Lesson) -> Proposal:
        fitted = fit_model(self.equations, lesson.data, lesson.fitted, steps=self.steps()).theta
        modelled = self.schema.in_dynamics | self.schema.in_estimator | self.schema.in_noise
        if predictor := self.equations.model.predictor:
            modelled[predictor.place] = True
        return Proposal(np.where(modelled, fitted, lesson.theta), fitted)

    def steps(self) -> int:
        return 1


class MultiStepFit(OneStepFit):
    """Least squares on free runs as long as the horizon, which sensor noise biases less."""

    def steps(self) -> int:
        return self.schema.horizon
