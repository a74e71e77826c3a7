"""Writes what a trial's first steps learn, as facts that the tuner compares. docs/tuning.md has the method."""

from __future__ import annotations

import ctypes
import json
import random
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from ..changes.outside import Arguments, Keywords, Outside
from ..recorder.marks import Chunk
from ..recorder.patching import ImportWatcher
from ..recorder.recorder import Recorder
from .dropout import align_masks
from .sketch import sample_of, sketch_of
from .uploads import switch_off_uploads

_MAX_SAMPLES = 2048
_MIN_TIMED_STEPS = 4


def install(recorder: Recorder, trial: str) -> None:
    random.seed(0)
    seeders: dict[str, Callable[[Any], None]] = {
        "numpy.random": lambda module: module.seed(0),
        "torch": lambda _: _Proof(Outside(recorder), json.loads(trial)).start(),
    }
    ImportWatcher(seeders).install(recorder.patches)


def _checksum(tensor: Any) -> int:
    on_host = tensor.detach().cpu().contiguous()
    return zlib.crc32(ctypes.string_at(on_host.data_ptr(), on_host.numel() * on_host.element_size()))


class _Proof:
    def __init__(self, outside: Outside, trial: dict[str, Any]) -> None:
        self._outside, self._torch, self._trial = outside, outside.torch, trial
        self._is_done = self._has_reseeded = self._draws = self._streams = False
        self._models: dict[int, Any] = {}
        self._weights: dict[int, tuple[list[Any], Any]] = {}  # By optimizer, with their first values.
        self._buffers: list[tuple[Any, Any]] = []
        self._gradients: dict[int, Any] = {}
        self._samples: list[int] = []
        self._states: list[int] = []
        self._began = 0.0

    def start(self) -> None:
        from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

        outside, run = self._outside, self._outside.recorder.guard.run
        self._torch.manual_seed(0)
        switch_off_uploads(outside)
        outside.around_models(self._around_model)
        outside.training.step_listeners.append(self._step_ended)
        outside.change_arguments(self._torch.utils.data.DataLoader, "__iter__", self._epoch_begins)
        before = outside.recorder.guard.entry_point(lambda optimizer, *_: run(self._before_update, optimizer))
        register_optimizer_step_pre_hook(before)
        register_optimizer_step_post_hook(before)

    def _epoch_begins(self, arguments: Keywords) -> None:
        loader = arguments["self"]
        self._streams |= loader.num_workers > 1 and isinstance(loader.dataset, self._torch.utils.data.IterableDataset)
        if self._outside.recorder.tracker.optimizers:
            self._reseed()

    def _reseed(self) -> None:
        """Once the model is made, so that only the draws of training differ."""
        if self._trial["reseeds"] and not self._has_reseeded:
            self._has_reseeded = True
            self._torch.manual_seed(1)
            random.seed(1)
            if "numpy.random" in sys.modules:
                sys.modules["numpy.random"].seed(1)

    def _around_model(self, model: Any, call: Callable[[], Any], args: Arguments, kwargs: Keywords) -> Any:
        if self._is_done or not self._torch.is_grad_enabled():
            return call()
        run = self._outside.recorder.guard.run
        state = run(self._model_begins, model, args, kwargs)
        output = call()
        self._draws |= run(self._random_state, model) != state
        return output

    def _model_begins(self, model: Any, args: Arguments, kwargs: Keywords) -> int:
        # Not before, since TorchScript could not compile a model through the wrappers.
        if self._trial["aligns_dropout"] and not self._models and next(self._torch.nn.Module.parameters(model)).is_cuda:
            align_masks(self._outside, lambda: not self._is_done)
        if id(model) not in self._models:
            self._models[id(model)] = model
            self._perturb(model)
            self._buffers.append((model, sample_of(self._torch, self._float_buffers(model))))
            self._reseed()
        # Later calls take the first one's output, which rounding changes.
        if model is next(iter(self._models.values())) and len(self._samples) < _MAX_SAMPLES:
            self._samples += self._sample_checksums(args, kwargs)
        return self._random_state(model)

    def _sample_checksums(self, args: Arguments, kwargs: Keywords) -> Iterator[int]:
        """Of the main input's rows, without padding, so that regrouping them changes none."""
        from torch.utils._pytree import tree_flatten

        inputs = [kwargs.get("input_ids"), *tree_flatten((args, kwargs))[0]]
        main = next((each for each in inputs if isinstance(each, self._torch.Tensor) and each.dim()), None)
        if main is not None and main.grad_fn is None:
            mask = kwargs.get("attention_mask")
            masks = mask.cpu().bool() if isinstance(mask, self._torch.Tensor) and mask.shape == main.shape else None
            for number, row in enumerate(main.detach().cpu()[:_MAX_SAMPLES]):
                yield _checksum(row if masks is None else row[masks[number]])

    def _random_state(self, model: Any) -> int:
        device = next(self._torch.nn.Module.parameters(model)).device
        on_device = _checksum(self._torch.cuda.get_rng_state(device)) if device.type == "cuda" else 0
        return _checksum(self._torch.get_rng_state()) ^ on_device

    def _perturb(self, model: Any) -> None:
        """By a precision's rounding step, to show how far rounding alone can move the result."""
        torch, size = self._torch, self._trial["perturbation"]
        generator = torch.Generator().manual_seed(0)
        for weight in torch.nn.Module.parameters(model) if size else ():
            values = weight.data.to_local() if hasattr(weight, "to_local") else weight.data
            if values.is_floating_point():
                # Whole rows of signs would cancel in a normalisation, so each element has its own.
                signs = torch.empty(values.shape, dtype=torch.int8, device="cpu").random_(2, generator=generator)
                values.add_(values * (signs.to(values.device) * 2 - 1) * size)

    def _float_buffers(self, model: Any) -> list[Any]:
        return [each for each in model.buffers() if each.is_floating_point()]

    def _before_update(self, optimizer: Any) -> None:
        """Called after the update too, since a closure computes the gradients within it."""
        if self._outside.training.steps > 1 or id(optimizer) in self._gradients:
            return
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        if id(optimizer) not in self._weights:
            self._weights[id(optimizer)] = (weights, sample_of(self._torch, weights))
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        if gradients:
            scale = getattr(optimizer, "grad_scale", None)  # A fused optimizer unscales them itself.
            self._gradients[id(optimizer)] = sample_of(self._torch, gradients) / (1 if scale is None else scale.item())

    def _step_ended(self, chunk: Chunk) -> bool:
        training = self._outside.training
        steps_left = self._trial["proof_steps"] - training.steps
        if steps_left >= 0:
            self._states += map(self._random_state, list(self._models.values())[:1])
        if steps_left == 0:
            self._report()
        # The report's own time falls into the next step.
        if steps_left >= -1:
            chunk.is_warmup, self._began = True, time.monotonic()
        # Ranks must agree on the last step, so only a lone process goes by the clock.
        is_late = time.monotonic() - self._began > self._trial["seconds"] and training.inspector.rank is None
        if not is_late or steps_left >= -_MIN_TIMED_STEPS:
            return False
        training.window.last_step = training.steps
        return not training.window.is_pending()

    def _report(self) -> None:
        torch, fact = self._torch, self._outside.recorder.observations.fact
        moved = [sample_of(torch, weights) - first for weights, first in self._weights.values()]
        buffers = [(sample_of(torch, self._float_buffers(model)), first) for model, first in self._buffers]
        # A cache that grows is no statistic, and a mask's infinities do not move.
        drifted = [(now - first).nan_to_num() for now, first in buffers if len(now) == len(first)]
        for name, parts in (("gradient", self._gradients.values()), ("movement", moved), ("buffers", drifted)):
            fact(f"proof.{name}", sketch_of(torch, torch.cat([sample_of(torch, []), *parts])))
        fact("proof.samples", " ".join(map(str, self._samples[:_MAX_SAMPLES])))
        fact("proof.random_states", " ".join(map(str, self._states)))
        fact("proof.draws", self._draws)
        fact("proof.streams", self._streams)
        self._is_done, self._models, self._weights, self._gradients, self._buffers = True, {}, {}, {}, []
