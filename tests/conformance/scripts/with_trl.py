"""TRL's trainers. Its old versions take their options as keywords."""

import argparse

import datasets
import tiny
import torch
import trainers
import transformers
import trl

parser = argparse.ArgumentParser()
parser.add_argument("method")
parser.add_argument("--lora", action="store_true")
parser.add_argument("--padding-free", action="store_true")
flags = parser.parse_args()
datasets.disable_progress_bar()

common = {"model": tiny.llama(), "peft_config": tiny.adapters() if flags.lora else None}
is_old = not hasattr(trl, "SFTConfig")
common["tokenizer" if is_old else "processing_class"] = tiny.tokenizer()


def table(*columns):
    return datasets.Dataset.from_dict({name: [tiny.sentence() for _ in range(46)] for name in columns})


def sft():
    if is_old:
        arguments = trainers.arguments(transformers.TrainingArguments)
        common.update(dataset_text_field="text", max_seq_length=32)
    else:
        options = {"padding_free": True, "max_length": None} if flags.padding_free else {}
        arguments = trainers.arguments(trl.SFTConfig, **options)
    trainer = trl.SFTTrainer(args=arguments, train_dataset=table("text"), **common)
    trainers.train(trainer, mask_of=lambda inputs: inputs.get("attention_mask", torch.ones_like(inputs["input_ids"])))


def dpo():
    def mask_of(inputs):
        return (
            trainer.concatenated_inputs(inputs)["concatenated_attention_mask"] if is_old else inputs["attention_mask"]
        )

    if is_old:
        arguments = trainers.arguments(transformers.TrainingArguments, remove_unused_columns=False)
        common.update(max_length=32, max_prompt_length=16)
        common["tokenizer"].bos_token = "<end>"
    else:
        arguments = trainers.arguments(trl.DPOConfig)
    reference = None if flags.lora else tiny.llama()
    data = table("prompt", "chosen", "rejected")
    trainer = trl.DPOTrainer(ref_model=reference, args=arguments, train_dataset=data, **common)
    trainers.train(trainer, mask_of=mask_of)


def grpo():
    def variety(completions, **_):
        return [float(len(set(text))) for text in completions]

    # With two iterations, every other step generates, and scores its completions without gradients first.
    arguments = trainers.arguments(trl.GRPOConfig, num_generations=2, max_completion_length=4, num_iterations=2)
    trainer = trl.GRPOTrainer(reward_funcs=variety, args=arguments, train_dataset=table("prompt"), **common)
    trainers.train(trainer, mask_of=lambda inputs: torch.cat([inputs["prompt_mask"], inputs["completion_mask"]], 1))


{"sft": sft, "dpo": dpo, "grpo": grpo}[flags.method]()
