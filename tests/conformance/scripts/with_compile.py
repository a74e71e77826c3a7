"""`torch.compile` under autocast. It prints what was compiled, which recording must not change."""

import argparse

import tiny
import torch
import torch._dynamo
from truth import DEVICE, Truth

parser = argparse.ArgumentParser()
parser.add_argument("backend")
backend = parser.parse_args().backend

model = tiny.network().to(DEVICE)
truth = Truth(model, batch_size=tiny.BATCH_SIZE, precision="bf16", compiled=True, model="Sequential")
optimizer = torch.optim.AdamW(model.parameters())
compiled = torch.compile(model, backend=backend, fullgraph=True)
for inputs, targets in tiny.vectors():
    truth.samples(len(inputs))
    with torch.autocast(DEVICE.type, torch.bfloat16):
        outputs = compiled(inputs.to(DEVICE))
    loss = torch.nn.functional.cross_entropy(outputs.float(), targets.to(DEVICE))
    truth.loss(loss)
    loss.backward()
    optimizer.step()
    truth.step_ended()
    optimizer.zero_grad()
counters = torch._dynamo.utils.counters
print(dict(counters["stats"]), dict(counters["graph_break"]))
truth.save(model)
