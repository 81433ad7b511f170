"""Linear layers for the CPU engine: the faster product, and outputs that a later backward pass reuses."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

TILE = 192  # tokens


def _onednn_works() -> bool:
    """The calls are private, so another release of torch may lack them or change them."""
    try:
        ones = torch.ones(2, 2)
        packed = torch.ops.mkldnn._reorder_linear_weight(ones, TILE)
        return bool(torch.ops.mkldnn._linear_pointwise.default(ones, packed, None, "none", [], "").eq(2).all())
    except (AttributeError, RuntimeError, TypeError):
        return False


# torch sends float32 products to MKL, which reaches under half of oneDNN's speed on AMD processors with AVX-512.
# Without AVX-512, and on Intel's processors, it is the faster of the two.
_INTEL = "Intel" in getattr(torch.cpu, "get_capabilities", dict[str, str])().get("cpu_name", "")
_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and not _INTEL and _onednn_works()


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`."""
    if _ONEDNN and rows.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")
    return nn.functional.linear(rows, weight, bias)


def tiled_product(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """In products of one shape. A library orders its sums by the shape, so no row's bits depend on the other rows."""
    *tiles, last = rows.split(TILE)
    tiles.append(nn.functional.pad(last, (0, 0, 0, TILE - len(last))))
    return torch.cat([product(tile, weight, bias) for tile in tiles])[: len(rows)]


class Dense:
    """One or several of a model's linear layers that read the same input, run as one product."""

    def __init__(self, dtype: torch.dtype, *layers: Any) -> None:
        self.dtype, self.layers = dtype, layers
        self.working: tuple[Tensor, Tensor] | None = None
        self.seen: list[tuple[Tensor, Tensor]] = []

    def __call__(self, rows: Tensor, tiled: bool = False, known: Tensor | None = None) -> Tensor:
        """`known` is the output, from an earlier pass over these rows."""
        rows, working = rows.to(self.dtype), self._ready()
        if known is None:
            known = (tiled_product if tiled else product)(rows.detach(), *working)
        return _Deferred.apply(rows, self, known) if rows.requires_grad else known

    def packed(self) -> Callable[[Tensor], Tensor]:
        """For many products without gradients: a copy of the weights in the layout that oneDNN makes for each."""
        if not _ONEDNN or self.dtype != torch.float32:
            return self
        weight, bias = self._ready()
        return partial(product, weight=torch.ops.mkldnn._reorder_linear_weight(weight, TILE), bias=bias)

    def _ready(self) -> tuple[Tensor, Tensor]:
        if self.working is None:
            self.working = self._joined("weight"), self._joined("bias")
        return self.working

    def _joined(self, name: str) -> Tensor:
        parts = [getattr(layer, name).detach().to(self.dtype) for layer in self.layers]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def settle(self) -> None:
        """Add the weight gradient of every row that has gone backward since the last call."""
        while self.seen:
            rows, gradients = self.seen.pop()
            weights = product(gradients.T, rows.T).float().chunk(len(self.layers))
            biases = gradients.sum(0, dtype=torch.float32).chunk(len(self.layers))
            for layer, weight, bias in zip(self.layers, weights, biases, strict=True):
                for parameter, gradient in ((layer.weight, weight), (layer.bias, bias)):
                    parameter.grad = gradient if parameter.grad is None else parameter.grad.add_(gradient)


class _Deferred(torch.autograd.Function):
    """Joins an output that is already computed to the graph."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, dense: Any, output: Tensor) -> Tensor:
        ctx.rows, ctx.dense = rows.detach(), dense
        return output.view_as(output)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        dense, gradient = ctx.dense, gradients[0].contiguous()
        if dense.layers[0].weight.requires_grad:
            dense.seen.append((ctx.rows, gradient))
        return product(gradient, dense.working[0].T), None, None
