"""Random models, a tokenizer and data, all small enough to train in milliseconds."""

import importlib
import logging
import os
import random

import numpy
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from truth import DEVICE, ON_GPU, RANK, STEPS, WORLD_SIZE

WORDS = ["<pad>", "<end>", *(f"w{number}" for number in range(46))]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
BATCH_SIZE = 4

random.seed(0)
numpy.random.seed(0)
torch.manual_seed(0)


def join_ranks():
    if ON_GPU:
        torch.cuda.set_device(DEVICE)
    torch.distributed.init_process_group("nccl" if ON_GPU else "gloo", rank=RANK, world_size=WORLD_SIZE)


def start_deepspeed():
    backend = importlib.import_module("deepspeed.comm.torch")
    backend.build_shm_op = lambda: None  # Its faster all-reduce for CPUs takes minutes to compile.
    logging.getLogger("DeepSpeed").setLevel(logging.WARNING)  # Old versions log the machine's memory.
    os.environ.update(RANK=str(RANK), LOCAL_RANK=str(RANK), WORLD_SIZE=str(WORLD_SIZE))
    join_ranks()


def network():
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4))


def vectors(batches=STEPS):
    generator = torch.Generator().manual_seed(RANK)
    rows = BATCH_SIZE * batches
    return DataLoader(TensorDataset(torch.randn(rows, 8, generator=generator), torch.arange(rows) % 4), BATCH_SIZE)


_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def bert():
    from transformers import BertConfig, BertForSequenceClassification

    return BertForSequenceClassification(BertConfig(vocab_size=len(WORDS), max_position_embeddings=32, **_SIZES))


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    special = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(WORDS), max_position_embeddings=64, **special, **_SIZES))


def adapters():
    from peft import LoraConfig

    return LoraConfig(r=2, target_modules=["q_proj", "v_proj"], lora_dropout=0.1, task_type="CAUSAL_LM")


def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    names = ["input_ids", "attention_mask"]
    return PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<end>", model_input_names=names
    )


def sentence():
    return "".join(f" {word}" for word in random.choices(WORDS[2:], k=random.randint(3, 9)))


def token_batches(batches):
    """Each is padded to its longest row."""
    encode = tokenizer()
    texts = [sentence() for _ in range(BATCH_SIZE * batches)]
    return DataLoader(texts, BATCH_SIZE, collate_fn=lambda rows: dict(encode(rows, padding=True, return_tensors="pt")))
