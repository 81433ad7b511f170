"""Running BERT-family readers without padding: the engine for CPUs.

The tokens of several windows go through each linear layer together, and only attention runs window by window. A pass
can keep each window's linear outputs. An update then goes backward through the rewarded windows only, and repeats none
of their large products. What it learns never depends on whether they were kept, so a resumed run is bit-identical.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar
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
SETTLE_AFTER_TOKENS = 1536  # in one pass
SHORT_WINDOW = 96  # tokens; up to here, attention is faster in float32 than in bfloat16
T = TypeVar("T")
Linear = Callable[[Dense, Tensor], Tensor]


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
        self._graphs: dict[tuple[bytes, int | None], list[Tensor]] = {}
        self._graph_bytes = 0
        self.sharing: Iterable[RowwiseEngine] = WeakSet([self])
        """The engines whose kept graphs share one budget."""

    def _bert_layer(self, layer: Any) -> _Layer:
        attention, merged, dense = layer.attention.self, layer.attention.output, partial(Dense, self.dtype)
        project = dense(attention.query, attention.key, attention.value)
        expand, contract = dense(layer.intermediate.dense), dense(layer.output.dense)
        return _Layer(project, dense(merged.dense), merged.LayerNorm, expand, contract, layer.output.LayerNorm)

    def _distilbert_layer(self, layer: Any) -> _Layer:
        attention, dense = layer.attention, partial(Dense, self.dtype)
        project = dense(attention.q_lin, attention.k_lin, attention.v_lin)
        expand, contract = dense(layer.ffn.lin1), dense(layer.ffn.lin2)
        return _Layer(project, dense(attention.out_lin), layer.sa_layer_norm, expand, contract, layer.output_layer_norm)

    def infer(self, rows: Sequence[Row], dropout_seed: int | None, keep: bool = False) -> list[np.ndarray]:
        """Each row's logits. With `keep`, linear outputs stay for the next `backward`, as far as memory allows."""
        with torch.no_grad():
            groups = list(_groups(rows, lambda row: len(row.ids)))
            run = self._keeping if keep else partial(self._forward, linear=self._answering(often=len(groups) > 1))
            return [logits.numpy() for group in groups for logits in run(group, dropout_seed)]

    def _answering(self, often: bool) -> Linear:
        products = {dense: dense.packed() if often else dense for dense in self.denses}
        return lambda dense, tokens: products[dense](tokens)

    def _keeping(self, rows: Sequence[Row], dropout_seed: int | None) -> Sequence[Tensor]:
        sizes = [len(row.ids) for row in rows]
        cost = sum(sizes) * len(self.layers) * 9 * self._width * self.dtype.itemsize
        kept = sum(engine._graph_bytes for engine in self.sharing) + cost <= KEPT_GRAPH_BYTES
        outputs = []

        def linear(dense: Dense, tokens: Tensor) -> Tensor:
            output = dense(tokens, tiled=True)
            if kept:
                outputs.append(output.split(sizes))
            return output

        logits = self._forward(rows, dropout_seed, linear)
        if kept:
            for row, *own in zip(rows, *outputs, strict=True):
                self._graphs[row.ids.tobytes(), dropout_seed] = own
            self._graph_bytes += cost
        return logits

    def backward(self, tasks: Sequence[Task], scale: float, dropout_seed: int | None) -> Tensor:
        """Leave the gradient of `scale` times the summed loss in the model, and return that loss."""
        self.model.zero_grad()
        total = torch.zeros(())
        for group in _groups(tasks, lambda task: sum(len(row.ids) for row in task.rows)):
            rows = [row for task in group for row in task.rows]
            logits = iter(self._forward(rows, dropout_seed, self._remembered(rows, dropout_seed)))
            loss = torch.stack([task.loss([next(logits) for _ in task.rows]) for task in group]).sum() * scale
            loss.backward()
            total += loss.detach()
            for dense in self.denses:
                dense.settle()
        for parameter in self.embeddings.parameters():
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()
        return total

    def _remembered(self, rows: Sequence[Row], dropout_seed: int | None) -> Linear:
        kept = [self._graphs.get((row.ids.tobytes(), dropout_seed), []) for row in rows]
        if not all(kept):
            return lambda dense, tokens: dense(tokens, tiled=True)
        outputs = zip(*kept, strict=True)
        return lambda dense, tokens: dense(tokens, known=torch.cat(next(outputs)))

    def forget(self, weights_changed: bool = False) -> None:
        self._graphs, self._graph_bytes = {}, 0
        if weights_changed:
            for dense in self.denses:
                dense.working, dense.seen = None, []

    def _forward(self, rows: Sequence[Row], dropout_seed: int | None, linear: Linear) -> Sequence[Tensor]:
        seeds = [] if dropout_seed is None else [[dropout_seed, zlib.crc32(row.ids.tobytes())] for row in rows]
        bits, sizes = [np.random.SFC64(seed) for seed in seeds], [len(row.ids) for row in rows]
        each_rows_bits: Sequence[np.random.BitGenerator | None] = [*bits] or [None] * len(rows)
        hidden_rate, attention_rate, merge_rate, head_rate = self.rates

        def dropped(tokens: Tensor, rate: float) -> Tensor:
            if not bits or not rate:
                return tokens
            return torch.cat([_dropout(own, rate, its) for own, its in zip(tokens.split(sizes), bits, strict=True)])

        hidden = dropped(self._embedded(rows), hidden_rate)
        if torch.is_grad_enabled() and not hidden.requires_grad:
            hidden.requires_grad_()  # frozen embeddings: the first layer's weights still need their graph
        for layer in self.layers:
            projected = zip(linear(layer.project, hidden).split(sizes), each_rows_bits, strict=True)
            mixed = torch.cat([self._attend(own, attention_rate, its) for own, its in projected])
            hidden = _normalise(hidden + dropped(linear(layer.merge, mixed), merge_rate), layer.attention_norm)
            change = linear(layer.contract, functional.gelu(linear(layer.expand, hidden)))
            hidden = _normalise(hidden + dropped(change, hidden_rate), layer.output_norm)
        windows = dropped(hidden, head_rate).split(sizes)
        return [functional.linear(own, self.head.weight, self.head.bias) for own in windows]

    def _embedded(self, rows: Sequence[Row]) -> Tensor:
        embeddings = self.embeddings
        columns = np.concatenate([(row.ids, np.arange(len(row.ids)), row.types) for row in rows], axis=1)
        ids, positions, types = torch.from_numpy(columns)
        hidden = functional.embedding(ids, embeddings.word_embeddings.weight, sparse=True)
        hidden = hidden + functional.embedding(positions + self.first_position, embeddings.position_embeddings.weight)
        if hasattr(embeddings, "token_type_embeddings"):
            table = embeddings.token_type_embeddings.weight
            hidden = hidden + (functional.embedding(types, table) if len(table) > 1 else table)
        return _normalise(hidden, embeddings.LayerNorm)

    def _attend(self, projected: Tensor, rate: float, bits: np.random.BitGenerator | None) -> Tensor:
        size = len(projected)
        projected = projected.float() if size <= SHORT_WINDOW else projected
        query, key, value = projected.view(size, 3, self.heads, -1).permute(1, 2, 0, 3)
        if projected.dtype == torch.float32 and (bits is None or not rate):  # in bfloat16 it goes backward slowly
            mixed = functional.scaled_dot_product_attention(query[None], key[None], value[None])[0]
        else:
            attention = torch.bmm(query * query.shape[-1] ** -0.5, key.transpose(1, 2)).softmax(-1)
            mixed = torch.bmm(_dropout(attention, rate, bits), value)
        return mixed.transpose(0, 1).reshape(size, -1).to(self.dtype)


def _groups(items: Sequence[T], tokens: Callable[[T], int]) -> Iterator[list[T]]:
    group: list[T] = []
    for item in items:
        if group and sum(map(tokens, [*group, item])) > SETTLE_AFTER_TOKENS:
            yield group
            group = []
        group.append(item)
    if group:
        yield group


def _normalise(hidden: Tensor, norm: Any) -> Tensor:
    return torch.layer_norm(hidden, norm.normalized_shape, norm.weight, norm.bias, norm.eps)


def _dropout(values: Tensor, rate: float, bits: np.random.BitGenerator | None) -> Tensor:
    """Sixteen raw bits decide each unit: several times cheaper than torch's Bernoulli draw."""
    if bits is None or not rate:
        return values
    draws = bits.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    kept = torch.from_numpy((draws >= round(rate * 65536)).view(np.uint8)).view(values.shape)
    return values * kept.to(values.dtype).mul_(1 / (1 - rate))
