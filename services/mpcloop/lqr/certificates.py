"""Bounds on the cost of a controller on every plant that an estimate covers, in plain numpy.

A solver only suggests the controller and the multipliers. A finite bound from here proves
stability, however they were found; an infinite one proves nothing.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.linalg import eigh

from mpcloop.lqr.identification import Estimate
from mpcloop.lqr.response import Response
from mpcloop.problem import Array

FREQUENCIES = 128  # for each step of a response
ROUNDING = 1e-9
Controller = TypeVar("Controller")


@dataclass(frozen=True, eq=False)
class Design(Generic[Controller]):
    """A controller with its guarantee, or the reason that there is none."""

    reason: str
    cost_bound: float = np.inf  # on the long-run mean stage cost
    certificate: dict[str, Array] | None = None
    _controller: Controller | None = None

    @property
    def ok(self) -> bool:
        return self._controller is not None

    @property
    def controller(self) -> Controller:
        if self._controller is None:
            raise ValueError(f"there is no controller: {self.reason}")
        return self._controller


def not_enough(estimate: Estimate, sought: str) -> Design:
    if np.isinf(estimate.error_a + estimate.error_b):
        return Design("not enough data: the states and actions do not vary independently")
    errors = f"{estimate.error_a:.3g} in A and {estimate.error_b:.3g} in B"
    return Design(f"not enough data: no {sought} is certified for errors of {errors}")


def lyapunov_bound(
    estimate: Estimate, q: Array, r: Array, gain: Array, covariance: Array, multipliers: Array
) -> float:
    """Bound the cost of u = Kx, given X and two multipliers λ.

    By Petersen's lemma, every closed loop M that the estimate covers has

        X − MXMᵀ  ⪰  X − (λ_A + λ_B)·I − M̂·(X⁻¹ − ε_A²/λ_A·I − ε_B²/λ_B·KᵀK)⁻¹·M̂ᵀ  =  D

    If D ≻ 0, M is stable, and its states' covariance is at most sX for any s with sD ⪰ the noise's.
    """
    if not (_definite(covariance) and (multipliers > 0).all()):
        return np.inf
    identity, loop = np.eye(estimate.states), estimate.a + estimate.b @ gain
    on_a, on_b = np.square([estimate.error_a, estimate.error_b]) / multipliers
    inner = np.linalg.inv(covariance) - on_a * identity - on_b * gain.T @ gain
    if not _definite(inner):
        return np.inf
    decrease = covariance - multipliers.sum() * identity - loop @ np.linalg.solve(inner, loop.T)
    if np.linalg.eigvalsh(decrease)[0] <= ROUNDING * np.trace(covariance):
        return np.inf
    scale = eigh(estimate.noise, decrease, eigvals_only=True)[-1]
    return float(scale * np.sum((q + gain.T @ r @ gain) * covariance))


def loop_gain(estimate: Estimate, response: Response, multipliers: Array) -> float:
    """Bound γ = ‖ΔA·Φx + ΔB·Φu + tail‖∞, the gain from a disturbance to its own echo."""
    length, shares = len(response.states), multipliers / multipliers.sum()
    on_a, on_b = np.array([estimate.error_a, estimate.error_b]) / np.sqrt(shares)
    taps = np.concatenate([on_a * response.states, on_b * response.actions], axis=1)
    sampled = np.linalg.matrix_norm(np.fft.rfft(taps, FREQUENCIES * length, axis=0), ord=2).max()
    # By Bernstein's inequality, a polynomial rises no further than this between the samples.
    peak = sampled / np.cos(np.pi / FREQUENCIES)
    return float(peak + np.linalg.norm(response.tail, 2))


def response_bound(
    estimate: Estimate, q: Array, r: Array, response: Response, gamma: float
) -> float:
    """Bound the cost by ‖Φ‖₂² / (1 − γ)², since the plant's own response is Φ·(I − Δ)⁻¹."""
    if not gamma < 1 - ROUNDING:
        return np.inf
    x, u = response.states, response.actions
    energy = np.sum(x * (q @ x)) + np.sum(u * (r @ u))
    return float(np.linalg.eigvalsh(estimate.noise)[-1] * energy / (1 - gamma) ** 2)


def _definite(matrix: Array) -> bool:
    return bool(np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] > 0)
