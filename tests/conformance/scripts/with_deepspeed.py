"""DeepSpeed's engine. ZeRO steps the optimizer once for each parameter group."""

import argparse

import deepspeed
import tiny
import torch
from truth import DEVICE, STEPS, Truth

parser = argparse.ArgumentParser()
parser.add_argument("stage", type=int)
parser.add_argument("precision")
flags = parser.parse_args()

tiny.start_deepspeed()
model = tiny.network()
model[0].bias.requires_grad_(False)
truth = Truth(model, batch_size=tiny.BATCH_SIZE, grad_accum=2, precision=flags.precision, grad_clipping=True)
groups = [{"params": [p for p in model.parameters() if p.requires_grad and p.dim() == rank]} for rank in (1, 2)]
sizes = dict.fromkeys(("reduce_bucket_size", "allgather_bucket_size", "stage3_prefetch_bucket_size"), 4096)
config = {
    "train_micro_batch_size_per_gpu": tiny.BATCH_SIZE,
    "gradient_accumulation_steps": 2,
    "gradient_clipping": 1.0,
    "steps_per_print": 1000,
    "zero_optimization": {"stage": flags.stage, "stage3_param_persistence_threshold": 64, **sizes},
    "bf16": {"enabled": flags.precision == "bf16"},
    # The first steps overflow, and DeepSpeed skips their updates.
    "fp16": {"enabled": flags.precision == "fp16", "initial_scale_power": 20, "hysteresis": 1},
}
engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups), config=config)
for inputs, targets in tiny.vectors(2 * STEPS):
    truth.samples(len(inputs))
    outputs = engine(inputs.to(DEVICE, tiny.DTYPES[flags.precision]))
    loss = torch.nn.functional.cross_entropy(outputs.float(), targets.to(DEVICE))
    truth.loss(loss / 2)
    engine.backward(loss)
    steps = engine.global_steps
    engine.step()
    if engine.global_steps > steps:
        truth.step_ended()
truth.save(model)
