"""The scripts, the places where they run, and the combinations that cannot run."""

from __future__ import annotations

from typing import NamedTuple


class Place(NamedTuple):
    name: str
    libraries: str
    has_gpu: bool = False


PLACES = [
    Place("cpu", "pinned"),
    Place("gpu", "pinned", has_gpu=True),
    Place("oldest", "oldest"),
    Place("newest", "newest"),
]


class Case(NamedTuple):
    name: str
    command: str
    ranks: int = 1
    quick: tuple[str, ...] = ()  # The places where `./check` runs it.
    needs_extras: bool = False  # Whether it needs installers/requirements/frameworks.txt.
    is_launched: bool = False  # Through `stepscope record` and torchrun, and not forked from loaded libraries.
    status: int = 0
    not_run: dict[str, str] = {}  # noqa: RUF012 - By place, why the script cannot run there even alone.


def _on_cpus(reason: str) -> dict[str, str]:
    return {place.name: reason for place in PLACES if not place.has_gpu}


_NO_ACCELERATOR = _on_cpus("Accelerate refuses FSDP without an accelerator")

CASES = [
    Case("trainer", "with_trainer.py", quick=("cpu", "gpu")),
    Case("trainer-bf16", "with_trainer.py --precision bf16 --checkpointing", quick=("cpu",)),
    Case(
        "trainer-fp16",
        "with_trainer.py --precision fp16",
        quick=("gpu",),
        not_run=_on_cpus("Trainer has no fp16 on a CPU"),
    ),
    Case("trainer-torchrun", "with_trainer.py", ranks=2, is_launched=True),
    Case("trainer-zero2", "with_trainer.py --zero 2", needs_extras=True),
    Case("trainer-zero3", "with_trainer.py --zero 3", needs_extras=True),
    Case("trainer-fsdp1", "with_trainer.py --fsdp 1 --precision bf16", ranks=2, not_run=_NO_ACCELERATOR),
    Case("trainer-fsdp2", "with_trainer.py --fsdp 2 --precision bf16", ranks=2, not_run=_NO_ACCELERATOR),
    Case("sft", "with_trl.py sft --lora", quick=("cpu",)),
    Case("sft-padding-free", "with_trl.py sft --padding-free", quick=("cpu",)),
    Case("dpo", "with_trl.py dpo", quick=("cpu",)),
    Case("dpo-lora", "with_trl.py dpo --lora"),
    Case("grpo", "with_trl.py grpo", quick=("cpu",)),
    Case("peft", "with_peft.py", status=7, quick=("cpu",)),
    Case("accelerate", "with_accelerate.py bf16", quick=("cpu", "gpu")),
    Case("accelerate-ddp", "with_accelerate.py bf16", ranks=2),
    Case("lightning", "with_lightning.py bf16", quick=("cpu", "gpu")),
    Case("zero1", "with_deepspeed.py 1 fp32", ranks=2, needs_extras=True),
    Case("zero2", "with_deepspeed.py 2 bf16", ranks=2, needs_extras=True),
    Case(
        "zero2-fp16",
        "with_deepspeed.py 2 fp16",
        ranks=2,
        needs_extras=True,
        not_run=_on_cpus("DeepSpeed refuses fp16 on this CPU"),
    ),
    Case("zero3", "with_deepspeed.py 3 bf16", ranks=2, needs_extras=True),
    Case("fsdp1", "with_fsdp.py 1", ranks=2, quick=("gpu",)),
    Case("fsdp1-original", "with_fsdp.py 1 --original-parameters", ranks=2),
    Case("fsdp2", "with_fsdp.py 2", ranks=2, quick=("cpu",)),
    Case("compile", "with_compile.py aot_eager", quick=("cpu",)),
    Case("compile-inductor", "with_compile.py inductor"),
    Case("torchvision", "with_torchvision.py", needs_extras=True),
]
