"""A plain loop over PEFT's LoRA, which ends with a status of its own."""

import sys

import peft
import tiny
import torch
from truth import DEVICE, STEPS, Truth

model = peft.get_peft_model(tiny.llama(), tiny.adapters()).to(DEVICE).train()
truth = Truth(model, batch_size=tiny.BATCH_SIZE, model="LlamaForCausalLM")
optimizer = torch.optim.AdamW(model.parameters())
for batch in tiny.token_batches(STEPS):
    truth.tokens(batch["attention_mask"])
    batch = {name: values.to(DEVICE) for name, values in batch.items()}
    loss = model(**batch, labels=batch["input_ids"]).loss
    truth.loss(loss)
    loss.backward()
    optimizer.step()
    truth.step_ended()
    optimizer.zero_grad()
model.save_pretrained("adapter")
truth.save(model)
sys.exit(7)
