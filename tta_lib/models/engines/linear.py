"""Linear layers for the CPU engine: the faster product, and one weight gradient for many rows."""

from typing import Any

import torch
from torch import Tensor, nn


def _onednn_works() -> bool:
    """The call is private, so another release of torch may lack it or change it."""
    try:
        ones = torch.ones(2, 2)
        return bool(torch.ops.mkldnn._linear_pointwise.default(ones, ones, None, "none", [], "").eq(2).all())
    except (AttributeError, RuntimeError, TypeError):
        return False


# torch sends float32 products to MKL, which reaches under half of oneDNN's speed on AMD processors with AVX-512.
# Without AVX-512 it is the faster of the two.
_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and _onednn_works()


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`."""
    if _ONEDNN and rows.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")
    return nn.functional.linear(rows, weight, bias)


class Dense:
    """One or several of a model's linear layers that read the same input, run as one product."""

    def __init__(self, dtype: torch.dtype, *layers: Any) -> None:
        self.dtype, self.layers = dtype, layers
        self.working: tuple[Tensor, Tensor] | None = None
        self.seen: list[tuple[Tensor, Tensor]] = []

    def __call__(self, rows: Tensor) -> Tensor:
        if self.working is None:
            self.working = self._joined("weight"), self._joined("bias")
        rows = rows.to(self.dtype)
        return _Deferred.apply(rows, self) if rows.requires_grad else product(rows, *self.working)

    def _joined(self, name: str) -> Tensor:
        parts = [getattr(layer, name).detach().to(self.dtype) for layer in self.layers]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def settle(self) -> None:
        """Add the weight gradient of every row that has gone backward since the last call."""
        if not self.seen:
            return
        rows, gradients = (torch.cat(parts) for parts in zip(*self.seen, strict=True))
        self.seen = []
        weights = product(gradients.T, rows.T).float().chunk(len(self.layers))
        biases = gradients.sum(0, dtype=torch.float32).chunk(len(self.layers))
        for layer, weight, bias in zip(self.layers, weights, biases, strict=True):
            for parameter, gradient in ((layer.weight, weight), (layer.bias, bias)):
                parameter.grad = gradient if parameter.grad is None else parameter.grad.add_(gradient)


class _Deferred(torch.autograd.Function):
    """Passes the gradient on, and leaves the weight's share to `Dense.settle`."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, dense: Any) -> Tensor:
        ctx.rows, ctx.dense = rows.detach(), dense
        return product(rows, *dense.working)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        dense, gradient = ctx.dense, gradients[0].contiguous()
        if dense.layers[0].weight.requires_grad:
            dense.seen.append((ctx.rows, gradient))
        return product(gradient, dense.working[0].T), None
