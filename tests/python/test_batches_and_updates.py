"""Inputs whose first axis is time, optimizer calls that are no steps, and losses that are not finite."""

import pytest

SEQUENCE_MODEL = """
        from torch.nn.utils.rnn import pack_padded_sequence
        class Model(nn.Module):
            def __init__(self, layer, run=lambda layer, x: layer(x)[0]):
                super().__init__()
                self.embedding, self.layer, self.run = nn.Embedding(9, 4, padding_idx=0), layer, run
            def forward(self, x):
                return self.run(self.layer, x if x.is_floating_point() else self.embedding(x)).sum()
        ids, floats = torch.ones(7, 3, dtype=torch.long), torch.ones(7, 3, 4)
        ids[5:, 0] = 0
"""


@pytest.mark.parametrize(
    ("model", "inputs", "samples", "tokens"),
    [
        ("Model(nn.LSTM(4, 4))", "ids", 3, 19),
        ("Model(nn.GRU(4, 4))", "floats", 3, None),
        ("Model(nn.TransformerEncoderLayer(4, 2, 4), lambda layer, x: layer(x))", "ids", 3, 19),
        ("Model(nn.GRUCell(4, 4), lambda cell, x: sum(map(cell, x)))", "floats", 3, None),
        ("Model(nn.GRU(4, 4), lambda layer, x: layer(pack_padded_sequence(x, [6, 5, 2]))[1])", "ids", 3, 19),
        ("Model(nn.GRU(4, 4, batch_first=True), lambda layer, x: layer(x.transpose(0, 1))[0])", "ids", 3, 19),
        ("Model(nn.GRU(4, 4), lambda layer, x: layer(x.transpose(0, 1))[0])", "ids.t()", 3, 19),
        ("Model(nn.GRU(4, 4, batch_first=True))", "floats", 7, None),
        ("nn.GRU(4, 4)", "floats", 3, None),
        ("nn.GRU(4, 4)", "pack_padded_sequence(floats, [6, 5, 2])", 3, None),
    ],
)
def test_sequence_layers_show_the_batch_axis(record, model, inputs, samples, tokens):
    journal = record(f"""{SEQUENCE_MODEL}
        model = {model}; optimizer = sgd(model)
        for _ in range(4):
            output = model({inputs})
            (output[1].sum() if isinstance(output, tuple) else output).backward(); optimizer.step()
    """).journal
    assert (journal.column("samples"), journal.column("tokens")) == ([samples] * 4, [tokens] * 4)
    assert journal.observed["batch_size"] == samples


@pytest.mark.parametrize(("collate", "length"), [("torch.stack(rows, 1)", 7), ("torch.stack(rows)", 3)])
def test_a_short_last_batch_keeps_the_layout(record, collate, length):
    journal = record(f"""
        model = nn.Embedding(9, 2); optimizer = sgd(model)
        rows = [torch.arange(7)] * 3 + [torch.arange({length})] * 5
        for batch in DataLoader(rows, 3, collate_fn=lambda rows: {collate}):
            model(batch).sum().backward(); optimizer.step()
    """).journal
    assert journal.column("samples") == [3, 3, 2]


@pytest.mark.parametrize("spare", ["None", "sgd(mlp())"])
def test_an_update_made_group_by_group_is_one_step(record, spare):
    journal = record(f"""
        model, spare = mlp(), {spare}
        optimizer = torch.optim.SGD([{{"params": [weight]}} for weight in model.parameters()], lr=0.1)
        groups = optimizer.param_groups
        for _ in range(5):
            model(torch.randn(4, 8)).sum().backward()
            for group in groups:
                optimizer.param_groups = [group]
                optimizer.step()
    """).journal
    assert journal.column("samples") == [4] * 5


def test_groups_that_take_turns_make_a_step_each(record):
    journal = record("""
        model = mlp(); optimizer = torch.optim.SGD([{"params": [weight]} for weight in model.parameters()], lr=0.1)
        for group in optimizer.param_groups:
            optimizer.param_groups = [group]
            train_step(model, optimizer)
    """).journal
    assert journal.column("samples") == [4] * 4


@pytest.mark.parametrize(
    "call",
    ["optimizer.step()", pytest.param("get_state_dict(model, optimizer)", marks=pytest.mark.current_libraries)],
)
def test_an_update_that_only_prepares_the_optimizer_is_no_step(record, call):
    journal = record(f"""
        if "state_dict" in "{call}": from torch.distributed.checkpoint.state_dict import get_state_dict
        model = mlp(); optimizer = torch.optim.Adam(model.parameters())
        {call}
        for _ in range(3): train_step(model, optimizer)
    """).journal
    assert journal.column("samples") == [4] * 3


@pytest.mark.parametrize(("frozen", "parameters"), [("mlp()", 354), ("nn.Linear(8, 8)", 354 + 72)])
def test_a_frozen_copy_is_no_part_of_the_model_but_a_backbone_is(record, frozen, parameters):
    journal = record(f"""
        model, frozen = mlp(), {frozen}; optimizer = sgd(model)
        for _ in range(3):
            with torch.no_grad(): frozen(torch.randn(4, 8))
            train_step(model, optimizer)
    """).journal
    assert (journal.observed["parameters"], journal.observed["trainable_parameters"]) == (parameters, 354)


@pytest.mark.parametrize(
    ("losses", "facts"), [("1 2 3", (None, None)), ("1 2 inf nan -inf", (3, 2)), ("nan 2 3", (1, 0))]
)
def test_losses_that_are_not_finite_are_counted(record, losses, facts):
    journal = record(f"""
        model = mlp(); optimizer = sgd(model)
        for loss in "{losses}".split():
            (model(torch.randn(4, 8)).sum() * 0 + float(loss)).backward(); optimizer.step()
    """).journal
    assert (journal.facts.get("non_finite_loss_steps"), journal.facts.get("first_non_finite_loss_step")) == facts
    assert journal.column("loss") == [int(loss) if loss.isdigit() else None for loss in losses.split()]


def test_the_batch_is_the_training_passes_and_not_the_rollouts(record):
    journal = record("""
        model = mlp(); optimizer = sgd(model)
        for _ in range(4):
            with torch.no_grad(): model(torch.randn(1, 8))
            train_step(model, optimizer, rows=16)
    """).journal
    assert journal.column("samples") == [16] * 4
