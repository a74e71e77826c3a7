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


CASES = [
    Case("trainer", "with_trainer.py", quick=("cpu", "gpu")),
    Case("trainer-bf16", "with_trainer.py --precision bf16 --checkpointing", quick=("cpu",)),
    Case("trainer-fp16", "with_trainer.py --precision fp16", quick=("gpu",)),
    Case("trainer-torchrun", "with_trainer.py", ranks=2, is_launched=True),
    # On a CPU, Accelerate gives DeepSpeed only one rank.
    Case("trainer-zero2", "with_trainer.py --zero 2", needs_extras=True),
    Case("trainer-zero3", "with_trainer.py --zero 3", needs_extras=True),
    Case("trainer-fsdp1", "with_trainer.py --fsdp 1 --precision bf16", ranks=2),
    Case("trainer-fsdp2", "with_trainer.py --fsdp 2 --precision bf16", ranks=2),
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
    Case("zero2-fp16", "with_deepspeed.py 2 fp16", ranks=2, needs_extras=True),
    Case("zero2-one-rank", "with_deepspeed.py 2 fp32", needs_extras=True),
    Case("zero3", "with_deepspeed.py 3 bf16", ranks=2, needs_extras=True),
    Case("fsdp1", "with_fsdp.py 1", ranks=2, quick=("gpu",)),
    Case("fsdp1-original", "with_fsdp.py 1 --original-parameters", ranks=2),
    Case("fsdp2", "with_fsdp.py 2", ranks=2, quick=("cpu",)),
    Case("compile", "with_compile.py aot_eager", quick=("cpu",)),
    Case("compile-inductor", "with_compile.py inductor"),
    Case("torchvision", "with_torchvision.py", needs_extras=True),
]

_CPUS = "cpu oldest newest"
# Cases, places, and why the script does not work there even alone.
_NOT_RUN = [
    ("trainer-fp16", _CPUS, "Trainer has no fp16 on a CPU"),
    ("trainer-fsdp1 trainer-fsdp2", _CPUS, "Accelerate has no FSDP on a CPU"),
    ("zero2-fp16", _CPUS, "DeepSpeed refuses fp16 on most CPUs"),
    ("grpo", "gpu", "sampling needs values that the simulated GPU does not compute"),
    ("grpo sft-padding-free", "oldest", "TRL 0.7 lacks it"),
    ("fsdp1 fsdp1-original", "oldest", "torch 2.1 has no FSDP on a CPU"),
    ("fsdp2", "oldest", "torch 2.1 lacks it"),
    ("trainer-zero2 trainer-zero3", "oldest", "Accelerate 0.25 has no DeepSpeed on a CPU"),
    ("zero1 zero2 zero3", "oldest", "Gloo in torch 2.1 lacks ZeRO's collectives"),
]


def why_not_run(case: Case, place: Place) -> str | None:
    reasons = (why for cases, places, why in _NOT_RUN if case.name in cases.split() and place.name in places.split())
    return next(reasons, None)
