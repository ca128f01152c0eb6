"""The optimizer with its learning rate schedule."""

from math import cos, pi

import torch
from torch import Tensor

from reid_train.methods.base import Method

MAX_GRADIENT_NORM = 10.0


class ScheduledOptimizer:
    """AdamW or SGD, with linear warm-up and then step or cosine decay."""

    def __init__(self, method: Method, step_count: int) -> None:
        self._schedule, self._step_count = method.recipe.schedule, step_count
        self._parameters = {
            name: parameter
            for name, parameter in method.named_parameters()
            if parameter.requires_grad
        }
        pretrained = set(method.network.list_pretrained_parameters())
        groups = [
            {
                "params": [
                    parameter
                    for parameter in self._parameters.values()
                    if (parameter in pretrained) == is_pretrained
                ],
                "lr_scale": self._schedule.pretrained_rate if is_pretrained else 1,
                "weight_decay": self._schedule.weight_decay,
            }
            for is_pretrained in (True, False)
        ]
        self._optimizer: torch.optim.Optimizer
        if self._schedule.optimizer == "adamw":
            self._optimizer = torch.optim.AdamW(groups, fused=True)
        else:
            self._optimizer = torch.optim.SGD(groups, momentum=0.9, nesterov=True)

    def compute_learning_rate(self, step_index: int) -> float:
        """Return the learning rate of the step with this 0-based index."""
        schedule, progress = self._schedule, step_index / self._step_count
        warm_up = min((step_index + 1) / max(schedule.warm_up * self._step_count, 1), 1)
        drop_count = sum(progress >= milestone for milestone in schedule.drops)
        decay = 0.1**drop_count if schedule.drops else (1 + cos(pi * progress)) / 2
        return schedule.learning_rate * warm_up * decay

    def apply_gradients(self, loss: Tensor, step_index: int) -> None:
        """Backpropagate and update. A parameter with no gradient gets no momentum or decay."""
        for group in self._optimizer.param_groups:
            group["lr"] = self.compute_learning_rate(step_index) * group["lr_scale"]
        self._optimizer.zero_grad(set_to_none=True)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters.values(), MAX_GRADIENT_NORM, foreach=True)
        self._optimizer.step()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the optimizer's tensors, keyed by "<parameter name>:<slot>"."""
        return {
            f"{name}:{slot}": value
            for name, parameter in self._parameters.items()
            for slot, value in self._optimizer.state.get(parameter, {}).items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restore the result of `state_dict`."""
        for key, value in state.items():
            name, slot = key.split(":")
            parameter = self._parameters[name]
            # Fused AdamW requires each moment to have the memory layout of its parameter.
            buffer = torch.empty_like(parameter if value.ndim else value, device=parameter.device)
            self._optimizer.state[parameter][slot] = buffer.copy_(value)
