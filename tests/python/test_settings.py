"""What really ran, beside what was asked for."""

import pytest

TOKEN_MODEL = """
        class Model(nn.Module):
            def __init__(self, padding=None):
                super().__init__()
                self.embedding = nn.Embedding(50, 4, padding_idx=padding)
            def forward(self, x=None, attention_mask=None, **_):
                return self.embedding(ids).sum()
        ids = torch.tensor([[7, 7, 7, 0, 0, 0], [7, 0, 7, 7, 7, 7]])
        mask = torch.tensor([[1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0]])
        import collections, dataclasses, types
        Named = collections.namedtuple("Named", "labels input_ids attention_mask")
        Fields = dataclasses.make_dataclass("Fields", Named._fields)
        values = dict(labels=torch.ones(2), input_ids=ids, attention_mask=mask)
"""


@pytest.mark.parametrize(
    ("model", "arguments", "tokens"),
    [
        ("Model()", "**values", 5),
        ("Model()", "ids, mask.bool()", 5),
        ("Model()", "values", 5),
        ("Model()", "collections.UserDict(values)", 5),
        ("Model()", "Named(**values)", 5),
        ("Model()", "Fields(**values)", 5),
        ("Model()", "types.SimpleNamespace(**values)", 5),
        ("Model()", "ids, src_key_padding_mask=mask == 0", 5),
        ("Model()", "(ids, 'text')", 12),
        ("Model(padding=0)", "ids", 9),
    ],
)
def test_real_and_padded_tokens(record, model, arguments, tokens):
    journal = record(f"""{TOKEN_MODEL}
        model = {model}; optimizer = sgd(model)
        for _ in range(2):
            model({arguments}).backward(); optimizer.step()
    """).journal
    step = journal.steps[1]
    assert (step["shape"], step["samples"], step["padded_tokens"], step["tokens"]) == ("2x6", 2, 12, tokens)


@pytest.mark.parametrize(
    "collate",
    ["lambda rows: torch.stack(rows).t()", "lambda rows: [row.float() for row in rows]"],
    ids=["time", "list"],
)
def test_batches_whose_first_axis_is_not_the_sample(record, collate):
    journal = record(f"""
        class Model(nn.Linear):
            def forward(self, batch): return self.weight.sum()
        model = Model(1, 1); optimizer = sgd(model)
        for batch in DataLoader([torch.arange(7)] * 6, batch_size=3, collate_fn={collate}):
            model(batch).backward(); optimizer.step()
    """).journal
    assert journal.column("samples") == [3, 3]


def test_precision_is_read_inside_the_model(record):
    journal = record("""
        class Model(nn.Sequential):
            def forward(self, x):
                with torch.autocast("cpu", dtype=torch.bfloat16):
                    return super().forward(x).float()
        model = Model(*mlp()); train_step(model, sgd(model))
    """).journal
    assert journal.observed["precision"] == "bf16"


@pytest.mark.parametrize("reentrant", [True, False])
def test_gradient_checkpointing(record, reentrant):
    journal = record(f"""
        from torch.utils.checkpoint import checkpoint
        class Model(nn.Sequential):
            def forward(self, x):
                for layer in self:
                    x = checkpoint(layer, x.requires_grad_(), use_reentrant={reentrant})
                return x
        model = Model(*mlp()); optimizer = sgd(model)
        for _ in range(4): train_step(model, optimizer)
    """).journal
    assert journal.observed["grad_checkpointing"] is True
    assert journal.column("micro_batches") == [1] * 4
    assert journal.steps_with("eval") == []


def test_calling_forward_directly_still_finds_the_model(record):
    journal = record("""
        class Classifier(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.ModuleList([nn.Linear(8, 8) for _ in range(3)])
                self.layers[0].requires_grad_(False)
            def forward(self, x):
                for layer in self.layers: x = layer(x)
                return x
        model = Classifier(); train_step(model.forward, sgd(model))
    """).journal
    assert {"model": "Classifier", "parameters": 216, "trainable_parameters": 144}.items() <= journal.observed.items()
    assert journal.facts["frozen_layers"] == 1


def test_a_scripted_model(record):
    journal = record("""
        model = torch.jit.script(mlp()); optimizer = sgd(model)
        for _ in range(3): train_step(model, optimizer)
    """).journal
    assert journal.column("samples") == [4] * 3
    assert {"precision": "fp32", "parameters": 354}.items() <= journal.observed.items()


def test_data_parallel_reports_a_replicas_batch(record):
    journal = record("""
        class TwoReplicas(nn.DataParallel):
            def forward(self, x): return torch.cat([self.module(part) for part in x.chunk(2)])
        model = TwoReplicas(mlp()); model.device_ids = [0, 1]
        optimizer = sgd(model)
        for _ in range(3): train_step(model, optimizer, rows=8)
    """).journal
    assert journal.column("samples") == [8] * 3
    expected = {"batch_size": 4, "data_parallel": True, "world_size": 1, "model": "Sequential"}
    assert expected.items() <= journal.observed.items()


def test_anomaly_detection_names_its_line(record):
    result = record("""
        torch.autograd.set_detect_anomaly(True)
        train(2)
    """)
    assert result.journal.observed["anomaly_detection"] is True
    assert result.journal.sources["anomaly_detection"] == f"train.py:{result.line_of('set_detect')}"


def test_only_the_trained_models_move_is_a_request(record):
    result = record("""
        model = mlp().to("cpu")
        unused = mlp().to("meta")
        optimizer = sgd(model)
        for _ in range(3): train_step(model, optimizer)
        model.to("meta")
    """)
    line = result.line_of("model = ")
    assert result.journal.requested["device"] == "cpu"
    assert result.journal.sources["device"] == f'.to("cpu") at train.py:{line}'


def test_unread_flags(record):
    journal = record(
        """
        import argparse
        first, second = argparse.ArgumentParser(), argparse.ArgumentParser()
        first.add_argument("--epochs"); first.add_argument("--train_batch_size")
        second.add_argument("--seed")
        first.parse_known_args(); second.parse_known_args()
        train(2)
        """,
        *("--epochs", "2", "--fp16", "True", "--train-batch-size", "256", "--seed=1", "--hub_token", "opensesame"),
    ).journal
    assert journal.facts["unread_flags"] == "--fp16 True --train-batch-size 256 --hub_token ***"
    assert journal.requested == {"precision": "fp16", "batch_size": 256}
    assert (journal.observed["precision"], journal.observed["batch_size"]) == ("fp32", 4)


def test_flags_that_were_read_are_no_alarm(record):
    journal = record(
        """
        import argparse
        parser = argparse.ArgumentParser(); parser.add_argument("--batch-size"); parser.add_argument("--fp16")
        parser.add_subparsers().add_parser("fit").add_argument("--lr")
        parser.parse_args()
        train(2)
        """,
        *("--batch-size", "256", "--fp16", "False", "fit", "--lr", "-1"),
    ).journal
    assert "unread_flags" not in journal.facts
    assert journal.requested == {}


def test_a_model_of_bare_tensors_still_has_a_device(record):
    journal = record("""
        weight = torch.ones(4, requires_grad=True)
        for _ in range(3):
            weight.square().sum().backward()
    """).journal
    assert journal.observed["device"] == "cpu"


@pytest.mark.parametrize(("persistent", "restarts"), [(False, 2), (True, None)])
def test_only_the_training_loaders_restarts_are_counted(record, persistent, restarts):
    journal = record(f"""
        from torch.utils.data import DataLoader
        model = mlp(); optimizer = sgd(model)
        loader = DataLoader(pairs(8), 4, num_workers=1, persistent_workers={persistent})
        for _ in range(3):
            for inputs, _ in loader:
                model(inputs).sum().backward(); optimizer.step()
                with torch.no_grad():
                    for held_out, _ in DataLoader(pairs(4), 4, num_workers=1):
                        model(held_out)
    """).journal
    assert journal.facts.get("worker_restarts") == restarts


@pytest.mark.parametrize("reentrant", [pytest.param(False, marks=pytest.mark.current_libraries), True])
def test_what_checkpointing_recomputes_is_measured(record, reentrant):
    journal = record(f"""
        from torch.utils.checkpoint import checkpoint
        block = lambda: torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 16))
        model = torch.nn.ModuleList([block(), block()])
        optimizer = sgd(model)
        for rows in (4, 10, 4):
            for _ in range(2):
                x = torch.ones(rows, 16, requires_grad=True)
                for layer in model:
                    x = checkpoint(layer, x, use_reentrant={reentrant})
                x.sum().backward()
            optimizer.step()
    """).journal
    # Each block drops one tensor, which two of its layers save. Weights and the block's input stay anyway.
    assert journal.facts["recomputed_activation_bytes"] == 2 * 10 * 64 * 4
    assert journal.facts["recomputed_activation_step"] == 1
