"""Slide windows on by one step, and pose them for the solver, in one compiled call."""

import numba
import numpy as np

from mpcloop.control.estimation.window import Window
from mpcloop.engine.arrays import side_by_side
from mpcloop.engine.codegen.vectorize import evaluate, vectorize
from mpcloop.problem import Array, Indices


class Slider:
    def __init__(self, window: Window) -> None:
        self.function = function = window.advance()
        compiled, schema = vectorize(function), window.model.schema
        self._window, self._width = window, function.numel_in()
        self._known = schema.theta.size + window.head
        at_theta = self._width - schema.constants.size - schema.theta.size
        places = np.arange(window.size, dtype=float)
        states, following = (window.column(places, name) for name in ("state", "following"))
        self._links = np.c_[following[:-1].ravel(), states[1:].ravel()].astype(np.intp)
        sizes = schema.measurements.size, at_theta, schema.theta.size
        self._layout = np.array([compiled.kernel, compiled.size, *sizes], np.intp)

    def __call__(self, last: Array, measurement: Array, *others: Array) -> tuple[Array, Array]:
        """Return the next window, and the θ of its problem.

        The inputs are those of `function` but for `seen`: a missing measurement is NaN.
        """
        inputs = side_by_side(last, measurement, measurement, *others)
        if inputs.shape[-1] != self._width:
            shapes = [part.shape for part in (last, measurement, *others)]
            raise ValueError(f"inputs of shapes {shapes} do not fit this estimator")
        leading = inputs.shape[:-1]
        window, known = np.empty((*leading, self._window.size)), np.empty((*leading, self._known))
        _slide(self._layout, self._links, inputs, window, known)
        return window, known


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _slide(layout: Indices, links: Indices, inputs: Array, windows: Array, known: Array) -> None:
    kernel, size, sensors, at_theta, thetas = layout
    inputs, windows = inputs.reshape(-1, inputs.shape[-1]), windows.reshape(-1, windows.shape[-1])
    known, at_seen = known.reshape(-1, known.shape[-1]), windows.shape[1]
    for row in inputs:
        for i in range(at_seen, at_seen + sensors):
            missing = np.isnan(row[i])
            row[i], row[i + sensors] = (0.0, 0.0) if missing else (1.0, row[i])
    evaluate(kernel, size, len(inputs), inputs.reshape(-1), windows.reshape(-1))
    for plant, window in enumerate(windows):
        for link in range(len(links)):
            window[links[link, 0]] = window[links[link, 1]]
        for i in range(known.shape[1]):
            known[plant, i] = inputs[plant, at_theta + i] if i < thetas else window[i - thetas]
