"""Times steps of one long kernel window, with line tracing on and off in turn. Run it under `stepscope record`."""

import gc
import json
import statistics
import sys
import time

import torch
from transformers import BertConfig, BertForSequenceClassification

FIRST_STEP, LENGTH = 16, 40
width, length = map(int, sys.argv[1:])

torch.set_num_threads(1)
config = BertConfig(
    vocab_size=1000, hidden_size=width, num_hidden_layers=4, num_attention_heads=4, intermediate_size=4 * width
)
model = BertForSequenceClassification(config)
optimizer = torch.optim.AdamW(model.parameters())
batch = {"input_ids": torch.randint(1, 1000, (4, length)), "labels": torch.randint(2, (4,))}


def timed_step():
    start = time.perf_counter()
    model(**batch).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - start


for _ in range(FIRST_STEP):
    timed_step()
(window,) = (each for each in gc.get_objects() if type(each).__name__ == "KernelWindow")
window._end_step += 2 * LENGTH
window.deadline = None
tracer, ratios = window._tracer, []
for _ in range(LENGTH):
    window._stop_tracer()
    plain = timed_step()
    window._tracker.tracer = tracer
    tracer.resume()
    ratios.append(timed_step() / plain)
print(json.dumps(statistics.median(ratios)))
