"""The extended Kalman filter's two steps, as expressions. A covariance is kept as root·rootᵀ.

Roots stay accurate when a first guess is a million times vaguer than the sensors, and allow states
that have no noise at all.
"""

import casadi as ca
import numpy as np
from numpy.typing import NDArray

TINY = 1e-60  # under a square root, so that a certain state has finite slopes


def linearize(function: ca.Function, state: ca.SX, *others: ca.SX) -> tuple[ca.SX, ca.SX]:
    """Return a function's value and its Jacobian by the state, which may be any expression."""
    inputs = function.sx_in()
    value = function(*inputs)
    return ca.Function("linearized", inputs, [value, ca.jacobian(value, inputs[0])])(state, *others)


def misfit(measured: ca.SX, expected: ca.SX, periodic: NDArray[np.bool_]) -> ca.SX:
    """Subtract measurements, taking the short way round for angles."""
    errors = measured - expected
    for i in np.flatnonzero(periodic).tolist():
        errors[i] -= 2 * np.pi * ca.floor(errors[i] / (2 * np.pi) + 0.5)
    return errors


def correct(
    root: ca.SX, slopes: ca.SX, errors: ca.SX, noise: ca.SX, seen: ca.SX
) -> tuple[ca.SX, ca.SX, ca.SX, ca.SX]:
    """Take in the measurements that were `seen`, one by one (Potter's update).

    Return the change of the mean, the new root, and each innovation with its variance.
    """
    move, innovations, variances = ca.SX.zeros(root.size1()), [], []
    for i in range(errors.numel()):
        along = seen[i] * (slopes[i, :] @ root)
        innovation = seen[i] * (errors[i] - slopes[i, :] @ move)
        variance = ca.sumsqr(along) + noise[i] ** 2
        gain = root @ along.T / variance
        move += gain * innovation
        root = root - gain @ along / (1 + ca.sqrt(noise[i] ** 2 / variance))
        innovations.append(innovation)
        variances.append(variance)
    return move, root, ca.vertcat(*innovations), ca.vertcat(*variances)


def predict(root: ca.SX, slopes: ca.SX, noise: ca.SX) -> ca.SX:
    """Return the lower triangular root after one step, by modified Gram-Schmidt."""
    size = root.size1()
    rows, result = ca.vertsplit(ca.horzcat(slopes @ root, ca.diag(noise))), ca.SX.zeros(size, size)
    for i in range(size):
        result[i, i] = ca.sqrt(ca.sumsqr(rows[i]) + TINY)
        unit = rows[i] / result[i, i]
        for j in range(i + 1, size):
            result[j, i] = rows[j] @ unit.T
            rows[j] = rows[j] - result[j, i] * unit
    return result
