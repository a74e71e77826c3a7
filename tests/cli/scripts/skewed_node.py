"""Gives this process another host's name and wall clock, then trains as one rank of two.

Usage: skewed_node.py RANK SECONDS_AHEAD STORE
"""

import os
import sys
import time

rank, ahead_ns = int(sys.argv[1]), int(float(sys.argv[2]) * 1e9)
real_name, real_time = os.uname(), time.time_ns
os.uname = lambda: os.uname_result((real_name[0], f"node-{rank}", *real_name[2:]))
time.time_ns = lambda: real_time() + ahead_ns

import torch  # noqa: E402

torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", init_method=f"file://{sys.argv[3]}", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(20):
    time.sleep(0.02 + 0.08 * rank)
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
torch.distributed.destroy_process_group()
