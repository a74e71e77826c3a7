"""Both versions of FSDP, in bf16, with a frozen layer."""

import argparse

import tiny
import torch
from torch.distributed import fsdp
from truth import DEVICE, Truth

parser = argparse.ArgumentParser()
parser.add_argument("version", type=int)
parser.add_argument("--original-parameters", action="store_true")
flags = parser.parse_args()

tiny.join_ranks()
model = tiny.network().to(DEVICE)
model[0].requires_grad_(False)
truth = Truth(model, batch_size=tiny.BATCH_SIZE, precision="bf16", model="Sequential", grad_clipping=True)
if flags.version == 1:
    model = fsdp.FullyShardedDataParallel(
        model,
        auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([torch.nn.Linear]),
        mixed_precision=fsdp.MixedPrecision(param_dtype=torch.bfloat16),
        use_orig_params=flags.original_parameters,
        device_id=DEVICE,
    )
else:
    mesh = torch.distributed.device_mesh.init_device_mesh(DEVICE.type, (torch.distributed.get_world_size(),))
    for part in (model[0], model[3], model):
        fsdp.fully_shard(part, mesh=mesh, mp_policy=fsdp.MixedPrecisionPolicy(param_dtype=torch.bfloat16))
optimizer = torch.optim.AdamW(model.parameters())
for inputs, targets in tiny.vectors():
    truth.samples(len(inputs))
    loss = torch.nn.functional.cross_entropy(model(inputs.to(DEVICE)).float(), targets.to(DEVICE))
    truth.loss(loss)
    loss.backward()
    if flags.version == 1:
        model.clip_grad_norm_(1.0)
    else:
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    truth.step_ended()
    optimizer.zero_grad()
truth.save(model)
torch.distributed.destroy_process_group()
