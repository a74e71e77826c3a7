"""A training loop whose model, faults and settings are all arguments of the form KEY=VALUE."""

import contextlib
import math
import sys
import time

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

DEFAULTS = {"model": "encoder", "width": 128, "batch": 16, "length": 64, "real": 0, "steps": 40}
DEFAULTS |= {"workers": 0, "threads": 1, "accumulate": 1}
DEFAULTS |= {"sleep_ms": 0.0, "compute_ms": 0.0, "log_ms": 0.0, "sync": 0, "fused": 0, "recompute": 0}
DEFAULTS |= {"precision": "fp32", "attention": "sdpa"}
OPTIONS = DEFAULTS | {key: type(DEFAULTS[key])(value) for key, value in (word.split("=") for word in sys.argv[1:])}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH, LENGTH, VOCABULARY, LAYERS = OPTIONS["width"], OPTIONS["length"], 2000, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.projections, self.output = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, states):
        heads = self.projections(self.first_norm(states)).unflatten(-1, (3, -1, 32))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        if OPTIONS["attention"] == "sdpa":
            mixed = functional.scaled_dot_product_attention(query, key, value)
        else:
            mixed = (query @ key.mT / math.sqrt(32)).softmax(-1) @ value
        states = states + self.output(mixed.transpose(1, 2).flatten(2))
        return states + self.feed_forward(self.second_norm(states))


class Stack(nn.Module):
    def __init__(self, stem, blocks, head):
        super().__init__()
        self.stem, self.blocks, self.head = stem, nn.ModuleList(blocks), head

    def forward(self, inputs, attention_mask=None):
        states = self.stem(inputs)
        for block in self.blocks:
            states = checkpoint(block, states, use_reentrant=False) if OPTIONS["recompute"] else block(states)
        return self.head(states).square().mean()


def convolution(inputs):
    return nn.Sequential(nn.Conv2d(inputs, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU())


def build_model(name):
    if name == "encoder":
        return Stack(nn.Embedding(VOCABULARY, WIDTH), [Block() for _ in range(LAYERS)], nn.Linear(WIDTH, 2))
    if name == "convolutions":
        return Stack(convolution(3), [convolution(WIDTH) for _ in range(LAYERS)], nn.AdaptiveAvgPool2d(1))
    import transformers

    heads = WIDTH // 64
    sizes = {"vocab_size": VOCABULARY, "hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": heads}
    sizes |= {"intermediate_size": 4 * WIDTH, "attn_implementation": OPTIONS["attention"], "use_cache": False}
    sizes |= {"attention_probs_dropout_prob": 0.0, "attn_pdrop": 0.0, "bos_token_id": 1, "eos_token_id": 2}
    if name == "t5":
        sizes |= {"d_ff": 4 * WIDTH, "num_decoder_layers": LAYERS, "decoder_start_token_id": 0}
    kinds = {"bert": "MaskedLM", "distilbert": "MaskedLM", "t5": "Seq2SeqLM"}
    config = transformers.AutoConfig.for_model(name, **sizes)
    built = getattr(transformers, f"AutoModelFor{kinds.get(name, 'CausalLM')}").from_config(config)
    if OPTIONS["recompute"]:
        built.gradient_checkpointing_enable()
    return built


def compute_for(milliseconds):
    end = time.thread_time() + milliseconds / 1e3
    while time.thread_time() < end:
        pass


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return OPTIONS["steps"] * OPTIONS["accumulate"]

    def __getitem__(self, index):
        time.sleep(OPTIONS["sleep_ms"] / 1e3)
        compute_for(OPTIONS["compute_ms"])
        if OPTIONS["model"] == "convolutions":
            return {"inputs": torch.ones(OPTIONS["batch"], 3, LENGTH, LENGTH)}
        mask = (torch.arange(LENGTH) < (OPTIONS["real"] or LENGTH)).long().repeat(OPTIONS["batch"], 1)
        ids = torch.randint(1, VOCABULARY, mask.shape) * mask
        if OPTIONS["model"] == "encoder":
            return {"inputs": ids, "attention_mask": mask}
        return {"input_ids": ids, "attention_mask": mask, "labels": ids}


def train():
    torch.manual_seed(0)
    torch.set_num_threads(OPTIONS["threads"])
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = OPTIONS["precision"] == "tf32"
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(OPTIONS["precision"])
    model = build_model(OPTIONS["model"]).to(DEVICE).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=bool(OPTIONS["fused"]) or None)
    loader = torch.utils.data.DataLoader(Batches(), None, num_workers=OPTIONS["workers"], pin_memory=DEVICE == "cuda")
    for number, batch in enumerate(loader, 1):
        with torch.autocast(DEVICE, half) if half else contextlib.nullcontext():
            output = model(**{name: tensor.to(DEVICE, non_blocking=True) for name, tensor in batch.items()})
        loss = getattr(output, "loss", output)
        loss.backward()
        if number % OPTIONS["accumulate"] == 0:
            optimizer.step()
            optimizer.zero_grad()
            if OPTIONS["sync"]:
                loss.item()
            compute_for(OPTIONS["log_ms"])


if __name__ == "__main__":
    train()
