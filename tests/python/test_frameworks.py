"""The real libraries, in what tests/conformance leaves out."""

import json

import pytest

TRANSFORMERS = [
    "transformers.trainer",
    "transformers.models.bert.modeling_bert",
    "transformers.models.gpt2.modeling_gpt2",
]

ARGUMENTS = 'output_dir="out", report_to=[], disable_tqdm=True, use_cpu=True'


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
    assert json.loads(journal.facts["model_config"])["hidden_size"] == 16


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
def test_lightning_under_its_older_name(record):
    journal = record(
        """
        import pytorch_lightning as lightning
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
