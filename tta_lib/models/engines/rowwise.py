"""Running BERT-family readers one window at a time: the engine for CPUs.

Nothing is padded, and each window has its own graph, so an update goes backward through the rewarded windows only and
does not run them forward again. A window's result never depends on its neighbours or on whether its graph was kept,
which is what makes a resumed run bit-identical.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tta_lib.models.engines.batched import Task
from tta_lib.models.engines.linear import Dense
from tta_lib.models.loading import position_offset
from tta_lib.models.windows import Row

KEPT_GRAPH_BYTES = 1 << 30
SETTLE_AFTER_TOKENS = 2048


class _Layer(NamedTuple):
    project: Dense
    merge: Dense
    attention_norm: Any
    expand: Dense
    contract: Dense
    output_norm: Any


def supports(model: Any) -> bool:
    config = model.config
    return (
        config.model_type in ("bert", "roberta", "xlm-roberta", "camembert", "distilbert")
        and getattr(config, "hidden_act", getattr(config, "activation", "")) == "gelu"
        and getattr(config, "position_embedding_type", None) in (None, "absolute")
        and not getattr(config, "is_decoder", False)
    )


class RowwiseEngine:
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype
        config, base = model.config, model.base_model
        self.embeddings, self.head, self.heads = base.embeddings, model.qa_outputs, config.num_attention_heads
        self.first_position = position_offset(model)
        if config.model_type == "distilbert":
            self.layers = [self._distilbert_layer(layer) for layer in base.transformer.layer]
            self.rates = (config.dropout, config.attention_dropout, 0.0, config.qa_dropout)
        else:
            self.layers = [self._bert_layer(layer) for layer in base.encoder.layer]
            hidden = config.hidden_dropout_prob
            self.rates = (hidden, config.attention_probs_dropout_prob, hidden, 0.0)
        self.denses = [part for layer in self.layers for part in layer if isinstance(part, Dense)]
        self._width = config.hidden_size
        self._graphs: dict[tuple[bytes, int | None], Tensor] = {}
        self._graph_bytes = 0
        self.sharing: Iterable[RowwiseEngine] = WeakSet([self])
        """The engines whose kept graphs share one budget."""

    def _bert_layer(self, layer: Any) -> _Layer:
        attention, merged, dtype = layer.attention.self, layer.attention.output, self.dtype
        return _Layer(
            Dense(dtype, attention.query, attention.key, attention.value), Dense(dtype, merged.dense), merged.LayerNorm,
            Dense(dtype, layer.intermediate.dense), Dense(dtype, layer.output.dense), layer.output.LayerNorm,
        )  # fmt: skip

    def _distilbert_layer(self, layer: Any) -> _Layer:
        attention, dtype = layer.attention, self.dtype
        return _Layer(
            Dense(dtype, attention.q_lin, attention.k_lin, attention.v_lin), Dense(dtype, attention.out_lin),
            layer.sa_layer_norm, Dense(dtype, layer.ffn.lin1), Dense(dtype, layer.ffn.lin2), layer.output_layer_norm,
        )  # fmt: skip

    def infer(self, rows: Sequence[Row], dropout_seed: int | None, keep: bool = False) -> list[np.ndarray]:
        """Each row's logits. With `keep`, graphs stay for the next `backward`, as far as memory allows."""
        outputs = []
        for row in rows:
            size = len(row.ids)
            cost = len(self.layers) * size * (17 * self._width + 2 * self.heads * size) * self.dtype.itemsize
            kept = keep and sum(engine._graph_bytes for engine in self.sharing) + cost <= KEPT_GRAPH_BYTES
            with torch.set_grad_enabled(kept):
                logits = self._forward(row, dropout_seed)
            if kept:
                self._graphs[row.ids.tobytes(), dropout_seed] = logits
                self._graph_bytes += cost
            outputs.append(logits.detach().numpy())
        return outputs

    def backward(self, tasks: Sequence[Task], scale: float, dropout_seed: int | None) -> Tensor:
        """Leave the gradient of `scale` times the summed loss in the model, and return that loss."""
        self.model.zero_grad()
        total, unsettled = torch.zeros(()), 0
        for task in tasks:
            graphs = [self._graph(row, dropout_seed) for row in task.rows]
            # Autograd orders its sums by when graphs were made, so each window goes backward on its own.
            leaves = [graph.detach().requires_grad_() for graph in graphs]
            loss = task.loss(leaves) * scale
            for graph, gradient in zip(graphs, torch.autograd.grad(loss, leaves, allow_unused=True), strict=True):
                if gradient is not None:
                    graph.backward(gradient)
            total += loss.detach()
            unsettled += sum(len(row.ids) for row in task.rows)
            if unsettled >= SETTLE_AFTER_TOKENS or task is tasks[-1]:
                unsettled = 0
                for dense in self.denses:
                    dense.settle()
        for parameter in self.embeddings.parameters():
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()
        return total

    def forget(self, weights_changed: bool = False) -> None:
        self._graphs, self._graph_bytes = {}, 0
        if weights_changed:
            for dense in self.denses:
                dense.working, dense.seen = None, []

    def _graph(self, row: Row, dropout_seed: int | None) -> Tensor:
        kept = self._graphs.pop((row.ids.tobytes(), dropout_seed), None)
        return self._forward(row, dropout_seed) if kept is None else kept

    def _forward(self, row: Row, dropout_seed: int | None) -> Tensor:
        bits = None if dropout_seed is None else np.random.SFC64([dropout_seed, zlib.crc32(row.ids.tobytes())])
        hidden_rate, attention_rate, merge_rate, head_rate = self.rates
        size, embeddings = len(row.ids), self.embeddings
        hidden = functional.embedding(torch.from_numpy(row.ids), embeddings.word_embeddings.weight, sparse=True)
        hidden = hidden + embeddings.position_embeddings.weight[self.first_position : self.first_position + size]
        if hasattr(embeddings, "token_type_embeddings"):
            table = embeddings.token_type_embeddings.weight
            hidden = hidden + (functional.embedding(torch.from_numpy(row.types), table) if len(table) > 1 else table)
        hidden = _dropout(_normalise(hidden, embeddings.LayerNorm), hidden_rate, bits)
        if torch.is_grad_enabled() and not hidden.requires_grad:
            hidden.requires_grad_()  # frozen embeddings: the first layer's weights still need their graph
        for layer in self.layers:
            query, key, value = layer.project(hidden).view(size, 3, self.heads, -1).permute(1, 2, 0, 3).contiguous()
            attention = torch.bmm(query * query.shape[-1] ** -0.5, key.transpose(1, 2)).softmax(-1)
            mixed = torch.bmm(_dropout(attention, attention_rate, bits), value).transpose(0, 1).reshape(size, -1)
            hidden = _normalise(hidden + _dropout(layer.merge(mixed), merge_rate, bits), layer.attention_norm)
            change = layer.contract(functional.gelu(layer.expand(hidden)))
            hidden = _normalise(hidden + _dropout(change, hidden_rate, bits), layer.output_norm)
        return functional.linear(_dropout(hidden, head_rate, bits), self.head.weight, self.head.bias)


def _normalise(hidden: Tensor, norm: Any) -> Tensor:
    return torch.layer_norm(hidden, norm.normalized_shape, norm.weight, norm.bias, norm.eps)


def _dropout(values: Tensor, rate: float, bits: np.random.BitGenerator | None) -> Tensor:
    """Sixteen raw bits decide each unit: several times cheaper than torch's Bernoulli draw."""
    if bits is None or not rate:
        return values
    draws = bits.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    kept = torch.from_numpy((draws >= round(rate * 65536)).view(np.uint8)).view(values.shape)
    return values * kept.to(values.dtype).mul_(1 / (1 - rate))
