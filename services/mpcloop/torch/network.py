"""A small torch MLP as a function of a problem's symbols, with its weights as learnables."""

from collections.abc import Callable
from typing import Any

import casadi as ca
from torch import Tensor, nn

from mpcloop.problem import Problem, ProblemError


def _sigmoid(z: ca.SX) -> ca.SX:
    return (1 + ca.tanh(z / 2)) / 2


def _softplus(layer: nn.Softplus, z: ca.SX) -> ca.SX:
    scaled = layer.beta * z
    return ca.if_else(scaled > layer.threshold, z, ca.log1p(ca.exp(scaled)) / layer.beta)


def _gelu(layer: nn.GELU, z: ca.SX) -> ca.SX:
    if layer.approximate == "tanh":
        return z * (1 + ca.tanh((2 / ca.pi) ** 0.5 * (z + 0.044715 * z**3))) / 2
    return z * (1 + ca.erf(z / 2**0.5)) / 2


_ACTIVATIONS: dict[type, Callable[[Any, ca.SX], ca.SX]] = {
    nn.Identity: lambda _, z: z,
    nn.Tanh: lambda _, z: ca.tanh(z),
    nn.Sigmoid: lambda _, z: _sigmoid(z),
    nn.SiLU: lambda _, z: z * _sigmoid(z),
    nn.Softplus: _softplus,
    nn.GELU: _gelu,
}


class Network:
    """Declares the weights of `module` as learnables called `name.0.weight` and so on."""

    def __init__(self, problem: Problem, name: str, module: nn.Sequential) -> None:
        if not isinstance(module, nn.Sequential):
            raise ProblemError(f"network {name!r} must be a torch.nn.Sequential")
        for layer in module:
            if type(layer) not in (nn.Linear, *_ACTIVATIONS):
                known = ", ".join(kind.__name__ for kind in (nn.Linear, *_ACTIVATIONS))
                raise ProblemError(
                    f"network {name!r} has a {type(layer).__name__}; the solver needs smooth "
                    f"layers, and knows {known}"
                )
        self.name, self.module = name, module
        self._symbols = {
            weight: problem.learnable(key, weight.detach().cpu().double().numpy())
            for key, weight in self.theta().items()
        }

    def theta(self) -> dict[str, Tensor]:
        """Return the module's live weights by name, to pass to an `MPCLayer`."""
        return dict(self.module.named_parameters(prefix=self.name))

    def __call__(self, *inputs: ca.SX) -> ca.SX:
        z = ca.vertcat(*inputs)
        for layer in self.module:
            if not isinstance(layer, nn.Linear):
                z = _ACTIVATIONS[type(layer)](layer, z)
            elif z.numel() != layer.in_features:
                expected = f"{layer.in_features} inputs, not {z.numel()}"
                raise ProblemError(f"a layer of network {self.name!r} takes {expected}")
            else:
                z = self._symbols[layer.weight] @ z + self._symbols.get(layer.bias, 0)
        return z
