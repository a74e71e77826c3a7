"""A moving average of the weights goes through the state dictionary (ultralytics/ultralytics, issue 25315)."""

import copy

import torch
from shared_parts import FIXED, STEPS, update
from torch import nn

blocks = [nn.Sequential(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.SiLU()) for _ in range(60)]
model = nn.Sequential(*blocks)
average = copy.deepcopy(model).requires_grad_(False)
pairs = [[each for each in net.state_dict().values() if each.is_floating_point()] for net in (average, model)]


def follow(decay=0.99):
    if FIXED:
        torch._foreach_lerp_(*pairs, 1 - decay)
        return
    latest = model.state_dict()  # guilty
    for name, value in average.state_dict().items():  # guilty
        if value.is_floating_point():  # guilty
            value *= decay  # guilty
            value += (1 - decay) * latest[name].detach()  # guilty


optimizer = torch.optim.SGD(model.parameters(), 0.01, foreach=True)
for _ in range(STEPS):
    update(optimizer, model(torch.randn(2, 8, 8, 8)).square().mean())
    follow()
