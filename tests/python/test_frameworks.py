"""The real libraries, with tiny models."""

import json

import pytest

TRANSFORMERS = [
    "transformers.trainer",
    "transformers.models.bert.modeling_bert",
    "transformers.models.gpt2.modeling_gpt2",
]

ARGUMENTS = 'output_dir="out", report_to=[], disable_tqdm=True, use_cpu=True'


def test_trainer(record):
    result = record(
        f"""
        import transformers
        from transformers import Trainer, TrainingArguments
        strategy = "evaluation_strategy" if transformers.__version__ < "4.41" else "eval_strategy"
        arguments = TrainingArguments({ARGUMENTS}, per_device_train_batch_size=2, gradient_accumulation_steps=3,
            num_train_epochs=2, eval_steps=2, save_steps=3, gradient_checkpointing=True, **{{strategy: "steps"}})
        Trainer(tiny_bert(), arguments, train_dataset=sentences(18), eval_dataset=sentences(8)).train()
        """,
        imports=TRANSFORMERS,
    )
    journal = result.journal
    assert journal.column("micro_batches") == [3] * 6
    assert journal.column("padded_tokens") == [96] * 6
    assert sum(journal.column("tokens")) == 2 * 9 * (4 + 8)
    assert (journal.steps_with("eval"), journal.steps_with("checkpoint")) == ([2, 4], [3])
    assert {"eval", "checkpoint"} <= {span["phase"] for span in journal.of_type("span")}
    assert journal.requested == {"batch_size": 2, "grad_accum": 3, "grad_checkpointing": True, "device": "cpu"}
    assert journal.requested.items() <= journal.observed.items()
    assert journal.observed["model"] == "BertForSequenceClassification"
    assert (journal.facts["framework"], journal.facts["planned_steps"]) == ("trainer", 6)
    assert json.loads(journal.facts["model_config"])["hidden_size"] == 16


def test_trainer_in_bf16_stops_at_the_limit(record):
    journal = record(
        f"""
        from transformers import Trainer, TrainingArguments
        arguments = TrainingArguments({ARGUMENTS}, bf16=True, max_steps=5000, save_strategy="no")
        Trainer(tiny_bert(), arguments, train_dataset=sentences(64)).train()
        """,
        imports=TRANSFORMERS,
        steps=3,
    ).journal
    assert (len(journal.steps), journal.facts["planned_steps"]) == (3, 5000)
    assert journal.requested["precision"] == journal.observed["precision"] == "bf16"


def test_accelerate(record):
    journal = record(
        """
        from accelerate import Accelerator
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=4, mixed_precision="bf16")
        model = mlp()
        model, optimizer, loader = accelerator.prepare(model, sgd(model), DataLoader(pairs(48), batch_size=4))
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(nn.functional.cross_entropy(model(x), y))
                optimizer.step(); optimizer.zero_grad()
        accelerator.save_state("state")
        """,
        imports=TRANSFORMERS,
    ).journal
    assert journal.column("samples") == [16] * 3
    assert journal.requested == {"precision": "bf16", "grad_accum": 4}
    assert journal.requested.items() <= journal.observed.items()
    assert journal.facts["framework"] == "accelerate"
    assert "checkpoint" in {span["phase"] for span in journal.of_type("span")}


def test_generation_has_its_own_phase(record):
    journal = record(
        """
        model = tiny_gpt(); optimizer = sgd(model)
        for _ in range(3):
            ids = model.generate(torch.full((2, 3), 5), max_new_tokens=4, min_new_tokens=4)
            model(input_ids=ids, labels=ids).loss.backward(); optimizer.step()
        """,
        imports=TRANSFORMERS,
    ).journal
    assert journal.steps_with("generate")[-2:] == [1, 2]
    assert journal.steps_with("eval") == []
    assert journal.column("shape") == ["2x7"] * 3


def test_an_encoder_decoders_target_length(record):
    journal = record(
        """
        from transformers import T5Config, T5ForConditionalGeneration
        config = T5Config(vocab_size=50, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0)
        config.hub_token = "opensesame"
        model = T5ForConditionalGeneration(config); optimizer = sgd(model)
        for _ in range(2):
            model(input_ids=torch.full((2, 9), 5), labels=torch.full((2, 3), 5)).loss.backward(); optimizer.step()
        """,
        imports=TRANSFORMERS,
    ).journal
    assert journal.facts["decoder_length"] == 3
    assert "opensesame" not in journal.facts["model_config"]


@pytest.mark.current_libraries
def test_sft_trainer_with_lora(record):
    journal = record(
        f"""
        from datasets import Dataset
        from peft import LoraConfig
        from tokenizers import Tokenizer, models
        from transformers import PreTrainedTokenizerFast
        from trl import SFTConfig, SFTTrainer
        words = Tokenizer(models.WordLevel({{"<pad>": 0, "<end>": 1}}, unk_token="<pad>"))
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<end>")
        data = Dataset.from_dict({{"input_ids": [[5] * 4, [5] * 8] * 6}})
        arguments = SFTConfig({ARGUMENTS}, per_device_train_batch_size=4, num_train_epochs=1, bf16=False)
        adapters = LoraConfig(r=2, target_modules=["c_attn"], task_type="CAUSAL_LM", fan_in_fan_out=True)
        SFTTrainer(tiny_gpt(), arguments, train_dataset=data, processing_class=tokenizer, peft_config=adapters).train()
        """,
        imports=TRANSFORMERS,
    ).journal
    assert journal.column("samples") == [4] * 3
    assert sum(journal.column("tokens")) == 6 * (4 + 8)
    assert journal.requested.items() <= journal.observed.items()
    assert (journal.observed["model"], journal.observed["trainable_parameters"]) == ("GPT2LMHeadModel", 256)
    assert journal.facts["lora"] is True


@pytest.mark.current_libraries
@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_lightning(record, package):
    journal = record(
        f"""
        import {package} as lightning
        class Classifier(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.network = mlp()
            def training_step(self, batch, _):
                return nn.functional.cross_entropy(self.network(batch[0]), batch[1])
            def validation_step(self, batch, _):
                self.network(batch[0])
            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())
        trainer = lightning.Trainer(max_epochs=2, accumulate_grad_batches=2, accelerator="cpu", logger=False)
        trainer.fit(Classifier(), DataLoader(pairs(24), batch_size=4), DataLoader(pairs(6), batch_size=2))
        """,
        imports=["torchmetrics"],
    ).journal
    assert journal.column("samples") == [8] * 6
    assert journal.steps_with("forward") == journal.steps_with("backward") == list(range(6))
    assert journal.steps_with("eval") == journal.steps_with("checkpoint") == [3]
    assert {"model": "Classifier", "grad_accum": 2, "batch_size": 4}.items() <= journal.observed.items()
    assert (journal.facts["framework"], journal.facts["planned_steps"]) == ("lightning", 6)
