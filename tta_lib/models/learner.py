"""A model with its own optimiser: the one place where weights change."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from tta_lib.errors import RunError
from tta_lib.models.devices import is_out_of_memory, pick_device, pick_dtype, precision_of
from tta_lib.models.engines.batched import BatchedEngine, Task
from tta_lib.models.settings import ModelSettings
from tta_lib.seeding import seed_for

# Small gradients vanish in float16. The first scale at which none overflows is used, so no update is skipped.
_LOSS_SCALES = (2**14, 2**10, 2**5, 1)


class Learner:
    """Subclasses say what the model outputs (`_forward`) and what an item's loss is (`_task`)."""

    def __init__(self, model: Any, tokenizer: Any, name: str, settings: ModelSettings) -> None:
        self.model, self.tokenizer, self.name, self.settings = model, tokenizer, name, settings
        self.device = pick_device(settings.device)
        self.dtype = pick_dtype(settings.precision, self.device)
        self.steps = 0
        self.touched = False
        """Whether its weights may differ from those that were loaded."""
        self.trainable = _choose_trainable(model, settings.trainable)
        self.gradient_bytes = sum(parameter.nbytes for parameter in self.trainable.values())
        """Held only during a step."""
        self.resident_bytes = 4 * model.num_parameters() + (3 if settings.average else 2) * self.gradient_bytes
        """The weights, Adam's two moments and the average."""
        self.learning_rate = settings.rate_for(getattr(model.config, "hidden_size", 768))
        self.optimiser = torch.optim.AdamW(self.trainable.values(), self.learning_rate, weight_decay=0, fused=True)
        self._average: dict[str, Tensor] = {}
        self._average_since = 0
        # The CPU's bfloat16 SDPA goes backward five times slower, and MPS's has no dropout while answering.
        slow = self.device.type == "cpu" and self.dtype == torch.bfloat16
        if slow or (self.device.type == "mps" and settings.dropout):
            model.set_attn_implementation("eager")
        self.engine: Any = BatchedEngine(model, self._forward, self.dtype, gpu=self.device.type != "cpu")

    def _forward(self, inputs: dict[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def _task(self, item: Any) -> Task:
        raise NotImplementedError

    @property
    def precision(self) -> str:
        return precision_of(self.dtype)

    @property
    def dropout_seed(self) -> int | None:
        return seed_for(self.settings.seed, self.steps, "dropout") if self.settings.dropout else None

    def learn(self, items: Sequence[Any], divisor: float | None = None) -> float:
        """One step on the items' summed loss over `divisor`, by default their number. Returns that loss."""
        if not items:
            return 0.0  # not even a step on zero, which Adam's momentum would turn into movement
        self.move(self.device)
        self.touched = True
        try:
            with self._explaining_memory():
                self._allocate()
                loss, norm = self._gradient([self._task(item) for item in items], 1 / (divisor or len(items)))
            if not torch.isfinite(loss + norm):
                raise RunError(
                    f"The loss or gradient of {self.name} is not finite at its update {self.steps + 1}, which was not "
                    f"applied. Try a learning_rate below {self.learning_rate:g}."
                )
            with self._explaining_memory():
                self.optimiser.step()
        finally:
            self.optimiser.zero_grad()
            self.engine.forget(weights_changed=True)
        self.steps += 1
        if self.settings.average:
            self._update_average()
        return float(loss)

    @torch.no_grad()
    def _allocate(self) -> None:
        """Take the memory for a step first. The engine then fits its batches into what is left."""
        for parameter in self.trainable.values():
            if parameter not in self.optimiser.state:
                moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                self.optimiser.state[parameter] = {"step": parameter.new_zeros(()), **moments}
        if self.settings.average and not self._average:
            self._average = {name: parameter.clone() for name, parameter in self.trainable.items()}

    def _gradient(self, tasks: Sequence[Task], weight: float) -> tuple[Tensor, Tensor]:
        """Leave the clipped gradient in the model. Returns the loss, and the norm before clipping."""
        parameters, foreach = list(self.trainable.values()), self.device.type != "mps"
        for scale in _LOSS_SCALES if self.dtype == torch.float16 else (1,):
            with torch.enable_grad():
                loss = self.engine.backward(tasks, weight * scale, self.dropout_seed)
            if scale != 1:
                torch._foreach_div_([parameter.grad for parameter in parameters if parameter.grad is not None], scale)
            norm = torch.nn.utils.clip_grad_norm_(parameters, self.settings.clip_norm, foreach=foreach)
            if scale == 1 or torch.isfinite(norm):
                break
        return loss / scale, norm

    @contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            needed = (self.resident_bytes + self.gradient_bytes) / 2**30
            raise RunError(
                f"Out of memory: {self.name} needs {needed:.1f} GiB on {self.device} for its weights and optimiser. "
                "Run fewer jobs on it, free its memory, or set device=cpu."
            ) from error

    @torch.no_grad()
    def _update_average(self) -> None:
        # A plain mean at first, so that the average does not lag behind a short run.
        share = max(1 - self.settings.average, 1 / (self.steps - self._average_since))
        for name, parameter in self.trainable.items():
            self._average[name].lerp_(parameter, share)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside the block the model holds the moving average of its weights, where one is kept."""

        def swap() -> None:
            for name, mean in self._average.items():
                self.trainable[name].data, self._average[name] = mean, self.trainable[name].data
            if self._average:
                self.engine.forget(weights_changed=True)

        swap()
        try:
            yield
        finally:
            swap()

    @torch.no_grad()
    def absorb(self, others: Sequence["Learner"]) -> None:
        """Take the mean of the weights that this model and the others serve, and start the moving average again."""
        with ExitStack() as stack:
            for learner in (self, *others):
                stack.enter_context(learner.averaged())
            theirs = [dict(other.model.named_parameters()) for other in others]
            means = {
                name: torch.stack([own, *(weights[name].to(own.device) for weights in theirs)]).mean(0)
                for name, own in self.model.named_parameters()
            }
        self.touched = True
        for name, mean in means.items():
            self.model.get_parameter(name).copy_(mean)
        self._average, self._average_since = {}, self.steps
        self.engine.forget(weights_changed=True)

    def shapes(self) -> list[tuple[str, torch.Size]]:
        return [(name, parameter.shape) for name, parameter in self.model.named_parameters()]

    def move(self, device: torch.device) -> None:
        """Put the weights and the optimiser's state on a device."""
        here = self.model.device
        if here.type != device.type or device.index not in (None, here.index):
            with self._explaining_memory():
                try:
                    self._put(device)
                except RuntimeError:
                    self._put(here)  # never half on each
                    raise

    def _put(self, device: torch.device) -> None:
        self.model.to(device)
        for tensors in (self._average, *self.optimiser.state.values()):
            tensors.update({name: tensor.to(device) for name, tensor in tensors.items()})

    def fingerprint(self) -> str:
        """A hash of the weights themselves, whatever file they came from."""
        hasher = hashlib.sha256()
        for _, parameter in sorted(self.model.named_parameters()):
            hasher.update(parameter.detach().cpu().contiguous().numpy().data)
        return hasher.hexdigest()[:32]

    def state(self) -> dict[str, Tensor]:
        """Everything that learning has changed."""
        if not self.steps:
            return {}
        state = {"steps/": torch.tensor(self.steps), "average_since/": torch.tensor(self._average_since)}
        state |= {f"average/{name}": mean for name, mean in self._average.items()}
        for name, parameter in self.trainable.items():
            state[f"weight/{name}"] = parameter.detach()
            state |= {f"{kind}/{name}": value for kind, value in self.optimiser.state.get(parameter, {}).items()}
        return state

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.touched |= bool(state)
        for key, value in state.items():
            kind, _, name = key.partition("/")
            value = value.to(self.model.device, copy=True)
            if kind == "steps":
                self.steps = int(value)
            elif kind == "average_since":
                self._average_since = int(value)
            elif kind == "weight":
                self.trainable[name].copy_(value)
            elif kind == "average":
                self._average[name] = value
            else:
                self.optimiser.state[self.trainable[name]][kind] = value
        self.engine.forget(weights_changed=True)


def _choose_trainable(model: Any, which: str) -> dict[str, Any]:
    embeddings = getattr(model.base_model, "embeddings", None) or model.get_input_embeddings()
    frozen = set() if which == "all" else {id(parameter) for parameter in embeddings.parameters()}
    norms = {id(p) for module in model.modules() if "Norm" in type(module).__name__ for p in module.parameters()}
    for parameter in model.parameters():
        parameter.requires_grad_(id(parameter) not in frozen and (which != "layer-norm" or id(parameter) in norms))
        parameter.data = parameter.data.clone()  # weights mapped from the user's file would follow its changes
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
