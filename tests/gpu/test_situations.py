"""The questions of docs/situations.md, from the script to the answer."""

import pytest
from true_steps import warnings_of

DISTILBERT = """
    import sys
    import torch, transformers

    config = transformers.DistilBertConfig(vocab_size=100, n_layers=int(sys.argv[2]))
    model = transformers.DistilBertForSequenceClassification(config)

    def rows(length):
        mask = (torch.arange(length) < 64).long()
        return [{"input_ids": mask, "attention_mask": mask, "labels": torch.tensor(0)}] * 1024

    if sys.argv[1] == "trainer":
        arguments = transformers.TrainingArguments(
            "out", max_steps=14, per_device_train_batch_size=int(sys.argv[3]), save_strategy="no", bf16=True
        )
        transformers.Trainer(model, arguments, train_dataset=rows(64)).train()
    else:
        device, length = ("cpu", 64) if sys.argv[1] == "forgets the GPU" else ("cuda", 512)
        if device == "cuda":
            model.cuda()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        for _, batch in zip(range(9), torch.utils.data.DataLoader(rows(length), batch_size=int(sys.argv[3]))):
            model(**{key: value.to(device) for key, value in batch.items()}).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
"""


def compared(gpu, baseline, run):
    return gpu.json("compare", baseline.path, run.path)["runs"][0]


def test_a_loop_that_forgets_the_gpu_is_far_slower_than_trainer(gpu):
    trainer, loop = (gpu.record(DISTILBERT, how, 1, 16) for how in ("trainer", "forgets the GPU"))
    comparison = compared(gpu, trainer, loop)
    assert comparison["verdict"] == "slower"
    assert comparison["parts"][0]["setting"] == "device"
    assert comparison["parts"][0]["seconds"] > 0.8 * comparison["gap_s"]
    assert warnings_of(loop)[0] == "idle_accelerator"


def test_a_loop_that_pads_and_stays_in_fp32_is_far_slower_than_trainer(gpu):
    trainer, loop = (gpu.record(DISTILBERT, how, 1, 256) for how in ("trainer", "pads"))
    comparison = compared(gpu, trainer, loop)
    assert comparison["verdict"] == "slower"
    parts = {part["setting"]: part["seconds"] for part in comparison["parts"]}
    assert set(list(parts)[:2]) == {"padded_length", "precision"}
    assert parts["padded_length"] + parts["precision"] > 0.8 * comparison["gap_s"]
    assert {"padding_waste", "slow_precision"} <= set(loop.findings)


BERT = """
    import argparse
    import torch, transformers

    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()

    model = transformers.BertForSequenceClassification(transformers.BertConfig(num_hidden_layers=1, vocab_size=100))
    model.to(options.device)
    rows = [{"input_ids": torch.ones(512, dtype=torch.long), "labels": 0}] * 2048
    arguments = transformers.TrainingArguments("out", max_steps=14, per_device_train_batch_size=64, save_strategy="no")
    transformers.Trainer(model, arguments, train_dataset=rows).train()
"""


def test_a_cpu_run_and_a_gpu_run_take_the_same_time(gpu):
    on_gpu, on_cpu = (gpu.record(BERT, "--device", device) for device in ("cuda", "cpu"))
    comparison = compared(gpu, on_gpu, on_cpu)
    assert comparison["speedup"] == pytest.approx(1, abs=0.1)
    assert comparison["settings_changed"] == []
    assert "Both ran on the same device" in comparison["summary"]
    assert "Trainer" in comparison["summary"]
    finding = on_cpu.shown["findings"][0]
    assert finding["id"] == "setting_not_applied"
    assert finding["changes"] == {"device": "cpu"}
    assert "TrainingArguments(use_cpu=True)" in finding["fix"]
    assert "setting_not_applied" not in on_gpu.findings


LARGE_GPT2 = """
    import sys
    import torch, transformers

    config = transformers.GPT2Config(
        vocab_size=int(sys.argv[2]), n_embd=2048, n_layer=int(sys.argv[1]), n_head=16, n_positions=2048
    )
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(config)
    tokens = torch.ones(2048, dtype=torch.long)
    arguments = transformers.TrainingArguments(
        "out", max_steps=50_000, per_device_train_batch_size=4, gradient_accumulation_steps=4,
        gradient_checkpointing=True, save_strategy="no", bf16=sys.argv[3] == "bf16",
    )
    transformers.Trainer(model, arguments, train_dataset=[{"input_ids": tokens, "labels": tokens}] * 256).train()
"""


@pytest.mark.parametrize(
    ("layers", "vocabulary"), [(1, 1000), pytest.param(24, 100_000, marks=pytest.mark.full)], ids=["one layer", "whole"]
)
def test_a_large_gpt2_in_fp32_runs_at_the_cards_limit(gpu, layers, vocabulary):
    run = gpu.record(LARGE_GPT2, layers, vocabulary, "fp32", flags=("--steps", 6), memory_gib=40, largest_copy_mib=1)
    expected = run.shown["expected"]
    assert expected["precision"] == "fp32"
    assert 0.6 < expected["share_of_peak"] < 1
    assert "limit" in expected["verdict"]
    finding = run.shown["findings"][0]
    assert finding["id"] == "slow_precision"
    assert finding["changes"] == {"precision": "bf16"}
    assert finding["saving_hours"][0] > 0

    mended = gpu.record(LARGE_GPT2, layers, vocabulary, "bf16", flags=("--steps", 6), memory_gib=40, largest_copy_mib=1)
    low, high = finding["saving_s_per_step"]
    assert low <= run.shown["steps"]["mean_s"] - mended.shown["steps"]["mean_s"] <= high


UNREAD_FLAGS = """
    import argparse, time
    import torch, transformers

    parser = argparse.ArgumentParser()
    parser.add_argument("--train_batch_size", type=int, default=32)
    options, _ = parser.parse_known_args()

    def collate(rows):
        time.sleep(0.25)
        return transformers.default_data_collator(rows)

    model = transformers.BertForSequenceClassification(transformers.BertConfig(num_hidden_layers=1, vocab_size=100))
    rows = [{"input_ids": torch.ones(512, dtype=torch.long), "labels": 0}] * 4096
    arguments = transformers.TrainingArguments(
        "out", max_steps=12, per_device_train_batch_size=options.train_batch_size, save_strategy="no"
    )
    transformers.Trainer(model, arguments, train_dataset=rows, data_collator=collate).train()
"""


def test_unread_flags_and_a_sawtooth_on_eight_gpus(gpu):
    run = gpu.record(UNREAD_FLAGS, "--fp16", "True", "--train-batch-size", 256, count=8, largest_copy_mib=1)
    first = run.shown["findings"][0]
    assert first["id"] == "setting_not_applied"
    assert first["summary"].endswith("it ran fp32 at batch 32 a device.")
    assert len(run.shown["devices"]) == 8
    assert "idle_accelerator" not in run.findings
    assert run.findings["input_bound"]["severity"] != "hint"
    longest = run.query("SELECT device, cause, max(duration_ns) FROM gpu_gaps GROUP BY device")
    assert [cause for _, cause, _ in longest] == ["data"] * 8
    assert run.shown["gpu"]["idle_s_per_step"]["data"] == pytest.approx(0.25, rel=0.25)
