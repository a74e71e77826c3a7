"""Handles the hooks' events from the training loop, and the work at the end of each step."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic_ns
from types import CodeType
from typing import Any, NamedTuple

from .batches import BatchMeter
from .device_memory import PeakMemory
from .device_reader import DeviceReader
from .fetch_load import FetchLoad
from .graphs import GraphWatcher
from .inspector import Inspector
from .marks import (
    BACKWARD,
    DATA,
    EPOCH_START,
    EXHAUSTED,
    FETCH,
    FORWARD,
    OPTIMIZER,
    Backward,
    Batch,
    Call,
    Chunk,
    Replay,
)
from .model_report import TrainedModel
from .probe import Probe
from .requests import Requests
from .tracker import Tracker
from .updates import UpdateWatcher
from .window import KernelWindow
from .worker_starts import WorkerStarts
from .writer import Writer

_NESTED = "nested"
_TRACED = "traced"
_STEPS_THAT_SHOW_LAYOUT = 2


class Options(NamedTuple):
    folder: str
    step_limit: int | None = None
    captures_kernels: bool = True
    is_whole_process: bool = False
    stores_source: bool = True


class Training:
    """Created when torch is imported, whether or not the process goes on to train."""

    def __init__(
        self,
        torch: Any,
        options: Options,
        tracker: Tracker,
        requests: Requests,
        writer: Writer,
        on_first_training: Callable[[], None],
        on_step_limit: Callable[[], None],
    ) -> None:
        self.torch = torch
        self.tracker = tracker
        self._requests = requests
        self._on_first_training = on_first_training
        self._on_step_limit = on_step_limit
        self.read_xla_counters: Callable[[Chunk], None] | None = None
        self.step_listeners: list[Callable[[Chunk], bool]] = []  # One that returns True ends the script.
        self.restart(options, writer)

    def restart(self, options: Options, writer: Writer) -> None:
        observations = writer.observations
        self._options = options
        self._writer = writer
        self.steps = 0
        self.module_calls = 0
        self.is_in_training_step = False
        self.compiles: int | None = None
        self.unscaled_loss: Any = None
        self.inspector = Inspector(self.torch, self._requests, observations)
        self._reader = DeviceReader(self.torch, writer.chunks.append)
        self._memory = PeakMemory(self.torch, observations)
        self.window = KernelWindow(
            self.torch, self.tracker, self._reader, writer, options.folder, options.captures_kernels
        )
        self.window.last_step = options.step_limit
        self.graphs = GraphWatcher(self.tracker, self._reader, writer, observations)
        self._meter = BatchMeter(self.torch, self._reader)
        self._has_trained = False
        self._measured_call: Call | None = None
        self._measured_inputs: tuple[Any, tuple[Any, ...], dict[str, Any]] | None = None  # Only in a probed pass.
        self._measures_fetches = True
        self._fetched_batch: Batch | None = None
        self._worker_starts = WorkerStarts(observations)
        self._fetch_load = FetchLoad(observations)
        self.updates = UpdateWatcher(self.tracker)

    def module_begins(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        tracker = self.tracker
        outer = self._module_begins(module, args, kwargs) if tracker.probing or tracker.phase is not FORWARD else None
        if (
            tracker.tracer is not None
            and not tracker.is_suspended()
            and tracker.tracer.module_begins(module, tracker.phase)
        ):
            return outer or _TRACED
        return outer

    def _module_begins(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        tracker, probe = self.tracker, self.inspector.probe
        if not tracker.accepts(FORWARD):
            return self._inner_module_begins(probe, module, args) if probe is not None and tracker.probing else None
        if self.torch._C._get_tracing_state():
            return None  # Whatever is read under torch.jit.trace becomes part of the trace.
        with_grad = self.torch.is_grad_enabled()
        call = Call(id(module), with_grad, getattr(module, "training", True), None, self.is_in_training_step)
        may_start_micro_batch = self._may_start_micro_batch(call)
        if may_start_micro_batch and not module._modules and not module._parameters:
            return None  # A module without weights that runs before the model is a data transform.
        if self.updates.needs_checking:
            self.updates.check()
            probe = self.inspector.probe
        if self.window.deadline is not None and monotonic_ns() > self.window.deadline:
            self.window.abandon()
        self.module_calls += 1
        self._find_gpu_of(module, with_grad)
        if may_start_micro_batch:
            if self.steps < _STEPS_THAT_SHOW_LAYOUT and with_grad:
                self._writer.layout.forward_begins()
            batch = self._meter.of_call(module, args, kwargs)
            if batch is not None:
                call = self._measured_call = Call(
                    call.module, with_grad, call.in_training_mode, batch, call.in_training_step
                )
                self._measured_inputs = (module, args, kwargs) if probe is not None and with_grad else None
        tracker.probing = probe is not None and probe.root_called(module)
        outer = tracker.enter(FORWARD, call)
        if tracker.probing:
            self._learn_layout_from(module, args)
        return outer

    def _inner_module_begins(self, probe: Probe, module: Any, args: tuple[Any, ...]) -> str | None:
        if self.tracker.phase is BACKWARD:
            probe.module_called_in_backward(module)
        if self.tracker.phase is not FORWARD:
            return None
        self._learn_layout_from(module, args)
        return _NESTED

    def _learn_layout_from(self, layer: Any, args: tuple[Any, ...]) -> None:
        """Measures the micro-batch again if one of its layers shows that it was misread."""
        call, inputs = self._measured_call, self._measured_inputs
        if call is None or call.batch is None or inputs is None:
            return
        if self._meter.learns_from(layer, args, call.batch.shape):
            self._measured_call = call._replace(batch=self._meter.of_call(*inputs) or call.batch)
            self.tracker.replace_detail(call, self._measured_call)

    def _may_start_micro_batch(self, call: Call) -> bool:
        """True for the first call since a fetch or a backward pass, and for training that follows evaluation."""
        last = self._measured_call
        if last is None or (call.with_grad and not last.with_grad):
            return True
        return call.module == last.module and call.in_training_mode != last.in_training_mode

    def module_ends(self, outer: str, module: Any, output: Any) -> None:
        if self.tracker.tracer is not None:
            self.tracker.tracer.module_ends()
        if outer is _TRACED:
            return
        if self.tracker.probing and self.inspector.probe is not None:
            self.inspector.probe.module_returned(module, output)
            self._memory.sample()
        if outer is not _NESTED:
            self.tracker.probing = False
            self.tracker.switch(outer)
            if self.steps < _STEPS_THAT_SHOW_LAYOUT and self.torch.is_grad_enabled():
                self._writer.layout.forward_ended(self.torch)

    def epoch_begins(self, args: tuple[Any, ...], _: object) -> str | None:
        outer = self.tracker.enter(DATA, EPOCH_START)
        if outer is not None:
            self._worker_starts.epoch_begins(args[0])
        return outer

    def fetch_begins(self, args: tuple[Any, ...], _: object) -> str | None:
        if self.updates.needs_checking and self.tracker.accepts(DATA):
            self.updates.check()
        outer = self.tracker.enter(DATA, FETCH)
        if outer is not None:
            self._measured_call = self._measured_inputs = None
            self._meter.loader_batch_size = getattr(getattr(args[0], "_index_sampler", None), "batch_size", None)
            if self.inspector.probe is not None:
                self.inspector.probe.fetched(args[0])
                self._fetch_load.fetch_begins(args[0])
        return outer

    def fetch_ends(self, outer: str, batch: Any) -> None:
        self.tracker.switch(outer, EXHAUSTED if batch is None else None)
        if self.inspector.probe is not None:
            self._fetch_load.fetch_ended()
        if self._worker_starts.is_pending:
            self._worker_starts.fetch_ended(is_exhausted=batch is None)
        if self._measures_fetches and batch is not None:
            self._fetched_batch = self._meter.of(batch)

    def gradients_begin(self, outputs: Any, accumulates: bool, creates_graph: bool) -> str | None:
        """`autograd.grad` is the step's backward pass only in a loop that updates its weights by hand."""
        if not accumulates and (self.tracker.optimizers or creates_graph):
            return self.tracker.enter(BACKWARD)
        return self._backward_begins(outputs[0] if type(outputs) is tuple and len(outputs) == 1 else outputs)

    def _backward_begins(self, loss: Any) -> str | None:
        if not self._accepts_training(BACKWARD):
            return None
        self._writer.layout.stop_watching(saw_backward=True)
        if self.updates.needs_checking:
            self.updates.check(is_past_forward=True)
        loss, self.unscaled_loss = loss if self.unscaled_loss is None else self.unscaled_loss, None
        detail = Backward(self._read_loss(loss), self._fetched_batch)
        self._measures_fetches = self._measured_call is None
        self._measured_call = self._measured_inputs = self._fetched_batch = None
        if self._worker_starts.is_pending:
            self._worker_starts.backward_begins(is_first_step=not self.steps)
        if self.inspector.probe is not None:
            self.inspector.probe.backward_began(loss)
            self.tracker.probing = True
        return self.tracker.enter(BACKWARD, detail)

    def backward_ends(self, outer: str, _: object) -> None:
        tracker = self.tracker
        was_whole_pass = type(tracker.marks[-1][2]) is Backward
        tracker.probing = False
        tracker.switch(outer)
        if self.inspector.probe is not None:
            self._memory.sample()
        if was_whole_pass:
            self.updates.backward_ended()

    def update_begins(self, optimizer: Any, caller: CodeType) -> None:
        if self.updates.is_ignoring:
            return
        if self.tracker.phase is BACKWARD:
            self.updates.began_in_backward = True
        elif self._accepts_training(FORWARD) or self.tracker.accepts(OPTIMIZER):
            self.updates.begins(caller)
            if self.inspector.probe is not None:
                self.inspector.probe.optimizers[id(optimizer)] = optimizer

    def _accepts_training(self, phase: str) -> bool:
        """Whether this is training on the thread that is followed. The first training opens the journal."""
        if not self.tracker.accepts(phase):
            self.tracker.follow_this_thread(self._has_trained)
            if not self.tracker.accepts(phase):
                return False
        if not self._has_trained:
            self._has_trained = True
            self._on_first_training()
        return True

    def _read_loss(self, loss: Any) -> Any:
        if not self._reader.can_read(loss) or loss.numel() != 1 or not loss.is_floating_point():
            return None
        try:
            if loss.is_cpu:
                return loss.item()
            return self._reader.read_later(loss.detach().reshape(()) if loss.dim() else loss)
        except RuntimeError:
            return None  # A tensor inside vmap has no value of its own.

    def chunk_ended(self, chunk: Chunk, just_now: bool) -> None:
        if not chunk.ends_step:
            if self._has_trained:
                self._reader.submit(chunk)
            return
        self.steps += 1
        chunk.profiled = self.window.take_profiled_flag()
        if self.compiles is not None:
            chunk.compiles, self.compiles = self.compiles, 0
        probe = self.inspector.probe
        chunk.first_graph_capture = self.graphs.take_first_capture_flag()
        if probe is not None and not probe.models and any(type(mark[2]) is Replay for mark in chunk.marks):
            probe = None  # A replay shows nothing of the model.
        model = self.inspector.report(probe) if probe is not None else None
        if self.read_xla_counters is not None:
            self.read_xla_counters(chunk)
        is_enough = sum(listener(chunk) for listener in self.step_listeners) if self.step_listeners else 0
        self._reader.submit(chunk)
        if model is not None:
            self._adapt_to(model)
        limit = self._options.step_limit
        if is_enough or (limit is not None and self.steps >= limit):
            self._on_step_limit()
        elif just_now:
            duration = chunk.marks[-1][0] - chunk.marks[0][0]
            self.window.step_begins(self.steps, duration, not (chunk.profiled or chunk.compiles or chunk.is_warmup))
        else:
            self.window.abandon()
        self.inspector.step_begins(chunk.marks[-1][0], just_now)

    def _adapt_to(self, model: TrainedModel) -> None:
        device = self.inspector.device
        self._meter.padding_id = model.padding_id()
        self._meter.has_decoder = bool(getattr(model.config, "is_encoder_decoder", False))
        self._writer.statistics.replicas = len(model.replica_indexes()) or 1
        if self._requests.fetches_micro_batches:
            self._writer.statistics.loader_batch_size = self._meter.loader_batch_size
        lengths = (self._options.step_limit, self.inspector.planned_steps)
        self.window.last_step = min((length for length in lengths if length), default=None)
        if device is not None and device.type == "cuda":
            self._train_on_gpu(device)

    def _find_gpu_of(self, module: Any, with_grad: bool) -> None:
        """Finds the GPU before the first probe reports, so that the first step is timed on the device too."""
        if self.steps or not with_grad:
            return
        weight = next(self.torch.nn.Module.parameters(module), None)
        if weight is not None and weight.is_cuda:
            self._train_on_gpu(weight.device)

    def _train_on_gpu(self, device: Any) -> None:
        self._reader.time_on(device)
        if self._reader.device is not None:
            self.tracker.record_event = self._reader.record_event
            self._memory.device = self._reader.device.index
            self._writer.gpu_memory = self._memory

    def finish(self, succeeded: bool) -> None:
        self._writer.layout.stop_watching()
        self.tracker.end_capture()
        self.tracker.record_event = None
        self.tracker.cut_here(ends_step=False)
        self.window.finish(self.steps)
        self._reader.drain()
        self._memory.finish()
        if self.updates.inferred_steps_note:
            self._writer.observations.note("steps_inferred", self.updates.inferred_steps_note)
        if self.steps and succeeded and not self._reader.is_capturing():
            self.inspector.report_device_speed()

    def latest_batch_size(self) -> int | None:
        calls = (mark[2] for mark in reversed(self.tracker.marks) if type(mark[2]) is Call)
        return next((call.batch.samples for call in calls if call.batch is not None), None)

    def why_no_steps(self) -> str:
        if self._has_trained:
            return "The script ran a backward pass, but ended before any optimizer took a step."
        if self.module_calls:
            return "The script called a model but never ran a backward pass, so it did not train."
        return "The script imported torch, but called no model and took no optimizer step."
