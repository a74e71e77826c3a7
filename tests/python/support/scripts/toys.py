"""Tiny models and data for the scripts in the tests."""

import time

import torch
from torch import nn

torch.manual_seed(0)

PAUSE = 0.02


def pause():
    time.sleep(PAUSE)


def mlp():
    """It has 354 parameters."""
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2))


def pairs(count):
    return torch.utils.data.TensorDataset(torch.randn(count, 8), torch.arange(count) % 2)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def train_step(model, optimizer, rows=4):
    loss = model(torch.randn(rows, 8)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss


def train(steps):
    model = mlp()
    optimizer = sgd(model)
    return [train_step(model, optimizer).item() for _ in range(steps)]


def sentences(count):
    """Rows of 16 tokens, of which 4 or 8 are real in turn."""
    masks = [[1] * length + [0] * (16 - length) for length in (4, 8)]
    return [
        {"input_ids": [5 * real for real in masks[i % 2]], "attention_mask": masks[i % 2], "labels": i % 2}
        for i in range(count)
    ]


def tiny_bert():
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    return BertForSequenceClassification(BertConfig(vocab_size=50, max_position_embeddings=16, **sizes))


def tiny_gpt():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32}
    return GPT2LMHeadModel(GPT2Config(vocab_size=50, bos_token_id=1, eos_token_id=1, pad_token_id=0, **sizes))
