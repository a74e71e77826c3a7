"""Trainer, with accumulation, an epoch that ends in a short step, an evaluation and a checkpoint."""

import argparse
import random

import tiny
import trainers
import transformers
from truth import ON_GPU, WORLD_SIZE

parser = argparse.ArgumentParser()
parser.add_argument("--precision", default="fp32")
parser.add_argument("--checkpointing", action="store_true")
parser.add_argument("--zero", type=int)
parser.add_argument("--fsdp", type=int)
flags = parser.parse_args()

options = {"gradient_checkpointing": flags.checkpointing, "eval_strategy": "steps", "eval_steps": 9}
if flags.zero:
    tiny.start_deepspeed()
    zero = {"stage": flags.zero, "reduce_bucket_size": 4096, "allgather_bucket_size": 4096}
    automatic = dict.fromkeys(("train_micro_batch_size_per_gpu", "gradient_accumulation_steps"), "auto")
    options["deepspeed"] = {"zero_optimization": zero, "bf16": {"enabled": "auto"}, **automatic}
    options["use_cpu"] = False  # Accelerate would leave DeepSpeed out.
elif flags.fsdp:
    options.update(fsdp="full_shard auto_wrap", fsdp_config={"fsdp_version": flags.fsdp, "version": flags.fsdp})
else:
    # The evaluation's times would be in a later checkpoint.
    options.update(save_strategy="steps", save_steps=7, eval_steps=16)
    if WORLD_SIZE > 1 and not ON_GPU:
        options["ddp_backend"] = "gloo"


class NoFinalCheckpoint(transformers.TrainerCallback):
    def on_step_end(self, _arguments, state, control, **_):
        control.should_save &= state.global_step < state.max_steps


tokenizer = tiny.tokenizer()
rows = [{**tokenizer(tiny.sentence()), "labels": random.randint(0, 1)} for _ in range(46 * WORLD_SIZE)]
trainer = transformers.Trainer(
    tiny.bert(),
    trainers.arguments(transformers.TrainingArguments, flags.precision, **options),
    data_collator=transformers.DataCollatorWithPadding(tokenizer),
    train_dataset=rows,
    eval_dataset=rows[:16],
    callbacks=[NoFinalCheckpoint()],
)
requested = {"grad_checkpointing": flags.checkpointing or None, "device": "cpu" if trainer.args.use_cpu else None}
trainers.train(trainer, flags.precision, batch_size=tiny.BATCH_SIZE, **requested)
if flags.zero or flags.fsdp:
    wrapper = "DeepSpeedEngine" if flags.zero else {1: "FullyShardedDataParallel", 2: "FSDPModule"}[flags.fsdp]
    assert wrapper in [kind.__name__ for kind in type(trainer.model_wrapped).__mro__]
