"""A batched MPC that autograd can differentiate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpcloop.control import Solver
from mpcloop.engine import Solution
from mpcloop.problem import InputError, Problem

_INPUTS = ("state", "theta", "forecast", "action", "previous_action")


@dataclass
class Output:
    """Failed samples have zeros for their value and states, and send no gradient back."""

    action: Tensor
    value: Tensor
    states: Tensor
    actions: Tensor
    ok: Tensor
    status: np.ndarray
    degenerate: Tensor  # no true derivative here; the one given lies between the one-sided ones
    solution: Solution  # to pass as `warm`


class MPCLayer(torch.nn.Module):
    """Its parameter `theta` is used where a call gives none. `smoothing` softens saturation."""

    def __init__(
        self, problem: Problem, smoothing: float = 0.0, threads: int | None = None
    ) -> None:
        super().__init__()
        self.solver, self.smoothing, self.threads = Solver(problem), smoothing, threads
        self.theta = torch.nn.Parameter(torch.tensor(self.solver.schema.theta_initial))

    def forward(
        self,
        state: Tensor,
        theta: Tensor | Mapping[str, Tensor] | None = None,
        forecast: Tensor | None = None,
        action: Tensor | None = None,
        previous_action: Tensor | None = None,
        constants: Any = None,
        warm: Solution | None = None,
    ) -> Output:
        """`state` is (B, states). The others have a leading axis B, or are shared."""
        if state.ndim != 2 or not state.is_floating_point():
            got = f"{state.dtype} of shape {tuple(state.shape)}"
            raise InputError("state", f"expected floats of shape (batch, states), got {got}")
        flat = theta if isinstance(theta, Tensor) else self._flat_theta(theta or {})
        given = [
            None if value is None else torch.as_tensor(value)
            for value in (state, flat, forecast, action, previous_action)
        ]
        arrays = {
            name: None
            if value is None
            else value.detach().to("cpu", torch.float64, copy=True).numpy()
            for name, value in zip(_INPUTS, given, strict=True)
        }
        states = arrays.pop("state")
        options: dict[str, Any] = arrays | {
            "constants": constants,
            "smoothing": self.smoothing,
            "threads": self.threads,
        }
        solution = self.solver.solve_batch(states, warm=warm, gradients=True, **options)
        action, value, planned, actions = _Solved.apply(self, solution, options, *given)
        ok, degenerate = (
            torch.as_tensor(flags, device=state.device)
            for flags in (solution.ok, solution.degenerate)
        )
        return Output(action, value, planned, actions, ok, solution.status, degenerate, solution)

    def project(self) -> None:
        """Move `theta` back inside its bounds and make its corrections convex, as after a step."""
        with torch.no_grad():
            nearest = self.solver.schema.project_theta(self.theta.detach().cpu().double().numpy())
            self.theta.copy_(torch.from_numpy(nearest))

    def _flat_theta(self, named: Mapping[str, Tensor]) -> Tensor:
        layout = self.solver.schema.theta
        if not named:
            return self.theta
        layout.table(
            {name: value.detach().cpu().double() for name, value in named.items()},
            1,
            self.solver.schema.theta_initial,
        )
        parts = []
        for name, place in layout.slices.items():
            part = named.get(name, self.theta[place]).to(self.theta.device, torch.float64)
            batched = name in named and part.ndim > len(layout.shapes[name])
            parts.append(part.reshape(len(part) if batched else 1, -1))
        count = max(len(part) for part in parts)
        return torch.cat([part.expand(count, -1) for part in parts], dim=1)


class _Solved(torch.autograd.Function):
    """Ties a finished solve to the tensors that it came from."""

    @staticmethod
    def forward(
        ctx: Any, layer: MPCLayer, solution: Solution, options: dict[str, Any], *given: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.layer, ctx.solution, ctx.options = layer, solution, options
        ctx.save_for_backward(*given)
        ctx.set_materialize_grads(False)
        masked = _masked(solution.value, solution.ok), _masked(solution.states, solution.ok)
        arrays = solution.action, *masked, solution.actions
        return tuple(torch.from_numpy(np.ascontiguousarray(array)).to(given[0]) for array in arrays)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *slopes: Tensor | None) -> tuple[Tensor | None, ...]:
        solution, ok = ctx.solution, ctx.solution.ok
        daction, dvalue, dstates, dactions = (
            np.zeros(()) if s is None else _masked(s.cpu().double().numpy(), ok) for s in slopes
        )
        if dstates.ndim or dactions.ndim:
            dactions = dactions + np.zeros_like(solution.actions)
            dactions[:, 0] += daction
            product = ctx.layer.solver.vjp(
                solution, dvalue=dvalue, dstates=dstates, dactions=dactions, **ctx.options
            )
        else:  # the rest of the plan is not in the loss, so no further solve is needed
            product = solution.product(dvalue, daction)

        def gradient(name: str, like: Tensor) -> Tensor:
            rows = _masked(getattr(product, name), product.ok)
            shared = rows.size != like.numel()
            return like.new_tensor(rows.sum(axis=0) if shared else rows).reshape(like.shape)

        wanted = zip(_INPUTS, ctx.saved_tensors, ctx.needs_input_grad[3:], strict=True)
        return (
            None,
            None,
            None,
            *(gradient(n, like) if needed else None for n, like, needed in wanted),
        )


def _masked(array: np.ndarray, ok: np.ndarray) -> np.ndarray:
    return array if ok.all() else np.where(ok.reshape(-1, *[1] * (array.ndim - 1)), array, 0.0)
