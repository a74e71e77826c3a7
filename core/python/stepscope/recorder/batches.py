"""Finds the main input among a call's arguments and measures it. It keeps sizes, never contents."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from typing import Any

from .device_reader import DeviceReader
from .marks import Batch

_MAIN_INPUTS = ("input_ids", "inputs_embeds", "pixel_values", "input_values", "input_features")
_KEEP_MASKS = ("attention_mask", "attn_mask", "mask", "src_mask")
_PADDING_MASKS = ("src_key_padding_mask", "key_padding_mask", "padding_mask", "pad_mask")
_MAX_ITEMS = 16
_MAX_DEPTH = 3


class BatchMeter:
    def __init__(self, torch: Any, reader: DeviceReader) -> None:
        self._torch = torch
        self._tensor_type = torch.Tensor
        self._packed_type = torch.nn.utils.rnn.PackedSequence
        self._token_types = (torch.int64, torch.int32)
        self._mask_types = (torch.int64, torch.bool, torch.int32, torch.uint8)
        self._copy_bytes = importlib.import_module("ctypes").string_at  # torch has imported ctypes by now.
        self._can_read, self._read_later = reader.can_read, reader.read_later
        self._parameter_names: dict[type, tuple[str, ...]] = {}
        self.loader_batch_size: int | None = None
        self.padding_id: int | None = None
        self.has_decoder = False
        self._is_time_first: bool | None = None  # Once a layer or the loader has shown it.

    def learns_from(self, layer: Any, args: tuple[Any, ...], shape: tuple[int, ...]) -> bool:
        """Whether a layer's call changes how the micro-batch with this shape is to be read."""
        padding_id = vars(layer).get("padding_idx")
        if self.padding_id is None and isinstance(padding_id, int):
            self.padding_id = padding_id
            return True
        if self._is_time_first is not None or len(shape) < 2 or shape[0] == shape[1] or not args:
            return False
        sizes = self._samples_and_length(layer, args[0])
        if sizes is None:
            return False
        if sizes in ((shape[1], shape[0]), (shape[1], None)) and shape[0] != self.loader_batch_size:
            self._is_time_first = True
            return True
        if sizes[0] == shape[0]:
            self._is_time_first = False
        return False

    def _samples_and_length(self, layer: Any, sequences: Any) -> tuple[int, int | None] | None:
        """Recurrent and attention layers know which axis of their input is time."""
        nn = self._torch.nn
        if type(sequences) is self._packed_type:
            return int(sequences.batch_sizes[0]), None
        if type(sequences) is not self._tensor_type or sequences.is_nested:
            return None
        if isinstance(layer, nn.RNNCellBase) and sequences.dim() == 2:
            return len(sequences), None
        if isinstance(layer, (nn.RNNBase, nn.MultiheadAttention)) and sequences.dim() == 3:
            first, second, _ = sequences.shape
            return (first, second) if layer.batch_first else (second, first)
        return None

    def of_call(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch | None:
        try:
            batch = self._of_common_call(args, kwargs)
        except Exception:
            return None
        if batch is not None:
            return batch
        names = self._parameter_names.get(type(module))
        if names is None:
            code = getattr(getattr(type(module), "forward", None), "__code__", None)
            names = self._parameter_names[type(module)] = code.co_varnames[1 : code.co_argcount] if code else ()
        inputs = {(names[i] if i < len(names) else i): value for i, value in enumerate(args)}
        inputs.update(kwargs)
        return self.of(inputs)

    def _of_common_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch | None:
        """Fast path for the two commonest forms. It is kept short because it runs with a cold CPU cache."""
        if self._is_time_first:
            return None
        if args:
            if len(args) == 1 and not kwargs and type(args[0]) is self._tensor_type and args[0].is_floating_point():
                shape = args[0].shape
                return Batch(shape, shape[0]) if shape and type(shape[0]) is int else None
            return None
        ids: Any = kwargs.get("input_ids")
        mask: Any = kwargs.get("attention_mask")
        if type(ids) is not self._tensor_type or type(mask) is not self._tensor_type or self.has_decoder:
            return None
        shape = ids.shape
        if len(shape) != 2 or mask.shape != shape:
            return None
        return Batch(shape, shape[0], shape[0] * shape[1], self._read_mask(mask))

    def _read_mask(self, mask: Any) -> Any:
        # Copying the bytes costs a tenth of one operator, and leaves the counting to the writer's thread.
        if mask.is_cpu and mask.dtype in self._mask_types and mask.is_contiguous() and sys.byteorder == "little":
            address = mask.data_ptr()
            return self._copy_bytes(address, mask.nbytes) if address else None
        return self._read_later(mask.count_nonzero(-1).flatten()) if self._can_read(mask) else None

    def of(self, inputs: Any) -> Batch | None:
        tensors: dict[Any, Any] = {}
        try:
            self._collect(inputs, 0, tensors, 0)
            return self._measure(tensors) if tensors else None
        except Exception:
            # Nested, sparse and transformed tensors raise on some of these calls. Their size stays unmeasured.
            return None

    def _collect(self, value: Any, name: Any, tensors: dict[Any, Any], depth: int) -> None:
        if isinstance(value, self._tensor_type):
            if value.dim():
                tensors.setdefault(name if isinstance(name, str) else len(tensors), value)
        elif type(value) is self._packed_type:
            tensors.setdefault(name, value)
        elif depth < _MAX_DEPTH and value is not None:
            if isinstance(value, (list, tuple)) and len(value) == self.loader_batch_size and self._is_unstacked(value):
                tensors.setdefault(name, value)
                return
            for count, (key, item) in enumerate(_items(value)):
                if count == _MAX_ITEMS:
                    break
                self._collect(item, key, tensors, depth + 1)

    def _is_unstacked(self, values: Any) -> bool:
        """Detection models take a list with one tensor a sample."""
        return all(isinstance(item, self._tensor_type) and item.dim() and len(item) != len(values) for item in values)

    def _measure(self, tensors: dict[Any, Any]) -> Batch:
        main = _first_of(tensors, _MAIN_INPUTS)
        if main is None:
            main = next(iter(tensors.values()))
        if type(main) is self._packed_type:
            return Batch(tuple(main.data.shape), int(main.batch_sizes[0]))
        if not isinstance(main, self._tensor_type):
            return Batch((len(main), *map(int, main[0].shape)), len(main))
        shape = tuple(map(int, main.shape))
        is_token_ids = len(shape) > 1 and main.dtype in self._token_types
        has_tokens = is_token_ids or main is tensors.get("inputs_embeds")
        is_bare_ids = is_token_ids and len(shape) == 2 and "input_ids" not in tensors
        if self._is_time_first is None and is_bare_ids and shape[0] != shape[1] and self.loader_batch_size in shape:
            self._is_time_first = shape[1] == self.loader_batch_size
        if self._is_time_first and len(shape) > 1:
            main = main.transpose(0, 1)
        if not has_tokens:
            return Batch(shape, int(main.shape[0]))
        grid = main.shape if is_token_ids else main.shape[:2]
        target = _first_of(tensors, ("decoder_input_ids", "labels")) if self.has_decoder else None
        decoder_length = int(target.shape[1]) if target is not None and target.dim() == 2 else None
        return Batch(shape, int(grid[0]), grid.numel(), self._row_lengths(main, grid, tensors), decoder_length)

    def _row_lengths(self, main: Any, grid: Any, tensors: dict[Any, Any]) -> Any:
        for names, marks_padding in ((_KEEP_MASKS, False), (_PADDING_MASKS, True)):
            mask = _first_of(tensors, names)
            if self._is_time_first and mask is not None and mask.shape != grid and mask.dim() == 2:
                mask = mask.t()
            if mask is not None and mask.shape == grid:
                if not self._can_read(mask) or (mask.is_floating_point() and "attention_mask" not in tensors):
                    return None
                real = mask.logical_not() if marks_padding else mask
                if len(grid) == 2:
                    return self._read_mask(real)
                return self._read_later(real.count_nonzero(-1).flatten())
        if self.padding_id is None or main.shape != grid:
            return [grid[-1]] * (grid.numel() // max(grid[-1], 1))
        if not self._can_read(main):
            return None
        # The padding id also occurs within packed text, so only rows that end in it count as padded.
        is_real = main != self.padding_id
        return self._read_later(is_real.sum(-1).masked_fill_(is_real[..., -1], grid[-1]).flatten())


def _first_of(tensors: dict[Any, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if name in tensors:
            return tensors[name]
    return None


def _items(value: Any) -> Any:
    """Reads containers and plain attributes only, so that no iterator is consumed and no property runs."""
    if isinstance(value, dict):
        return dict.items(value)
    if isinstance(value, (tuple, list)):
        fields = getattr(type(value), "_fields", None)
        return zip(fields, value) if fields else enumerate(value)
    if isinstance(value, Mapping):
        return value.items()
    fields = getattr(type(value), "__dataclass_fields__", None)
    if fields:
        return [(field, getattr(value, field, None)) for field in fields]
    return vars(value).items() if hasattr(value, "__dict__") and not callable(value) else ()
