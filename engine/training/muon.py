"""Muon (Jordan et al., 2024) for weight matrices, and AdamW for the rest. torch's own takes no convolutions."""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
UPDATE_SIZE = 0.4
"""The root mean square of an update, in units of the learning rate."""
MIN_SIDE = 32
"""A thinner matrix, such as a depthwise kernel or a head, is left to AdamW."""


class Muon(torch.optim.AdamW):
    def __init__(self, groups: list[dict[str, Any]], precision: torch.dtype, **settings: Any) -> None:
        super().__init__(groups, **settings)
        self.precision = torch.bfloat16 if precision == torch.bfloat16 else torch.float32
        self._step_supports_amp_scaling = False  # so that the scaler itself skips a step that overflowed

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_SIDE:
                    self._move(weight, group["lr"], group["weight_decay"])
                    weight.grad = None
        return super().step(closure)

    def _move(self, weight: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:
            state |= {"step": torch.zeros(()), "exp_avg": torch.zeros_like(weight)}
        ahead = weight.grad.lerp_(state["exp_avg"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)  # type: ignore[union-attr]
        update = orthogonalised(ahead.flatten(1).to(self.precision))
        weight.mul_(1 - rate * decay).sub_(
            update.view(weight.shape), alpha=rate * UPDATE_SIZE * max(update.shape) ** 0.5
        )


def orthogonalised(matrix: Tensor) -> Tensor:
    """With every singular value brought near 1, so that rare directions are learned as fast as common ones."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    first, second, third = NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp_min(1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=second, alpha=third), x, beta=first)
    return x
