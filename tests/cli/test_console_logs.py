"""Console logs: which bar is the training loop, and what it says. tqdm itself draws the bars."""

import json
from datetime import datetime, timedelta

import pytest
from constructed import notes_of
from tqdm import tqdm


def draw(done, total, elapsed, label="", **options):
    return "\r" + tqdm.format_meter(done, total, elapsed, prefix=label, **options)


def bar(total, pace, label="", until=None, every=None, **options):
    until = until or total
    counts = [*range(0, until, every or max(1, until // 10)), until]
    return "".join(draw(done, total, done * pace, label, **options) for done in counts) + "\n"


def resumed(start, until, total=5000, skipping=0, **options):
    steps = range(start + 1, until + 1)
    return draw(0, total, 0) + "".join(draw(done, total, skipping + 2 * (done - start), **options) for done in steps)


def summary(runtime, planned, batch=8, **more):
    rates = {"samples": planned * batch / runtime, "steps": planned / runtime}
    record = {f"train_{name}_per_second": round(rate, 3) for name, rate in rates.items()}
    return f"\n{ {'train_runtime': runtime, **record, 'epoch': 1.0, **more} }\n"


def trainer(total, until, **more):
    """2 s a step, and 50 s of evaluation after each 100 steps."""
    text, clock = draw(0, total, 0), 0
    for done in range(10, until + 1, 10):
        clock += 20
        text += draw(done, total, clock)
        if done % 100 == 0:
            running = dict.fromkeys(more, clock)
            text += f"\r   \r{ {'loss': 0.5, 'epoch': done / total, **running} }\n" + draw(done, total, clock)
            text += "\n" + bar(25, 2).replace("\r", "\x1b[A\n\r") + "{'eval_loss': 0.4, 'eval_runtime': 50.0}\n"
            clock += 50
            text += draw(done, total, clock)
    return text


def stamped(template):
    start = datetime(2026, 1, 5, 23, 30)
    return "".join(
        template.format(time=start + timedelta(seconds=2 * step), step=step, batch=(step - 1) % 500 + 1) + "\n"
        for step in range(100, 2001, 100)
    )


def lightning(epoch):
    label = f"Epoch {epoch}"
    text = bar(200, 0.5, label, postfix="v_num=0") + bar(40, 4, "Validation DataLoader 0")
    return text + draw(200, 200, 260, label, postfix="v_num=0, val_loss=0.3")


def notebook_file(text):
    outputs = [{"output_type": "stream", "text": text.splitlines(keepends=True)}]
    return json.dumps({"cells": [{"cell_type": "code", "outputs": outputs}], "nbformat": 4}, indent=1)


KERAS_2 = "Epoch {0}/3\n 50/200 [=>....] - ETA: 1:15 - loss: 0.9\b\b\r200/200 [======] - 100s 500ms/step - loss: 0.5\n"
KERAS_3 = "Epoch {0}/3\n\x1b[1m200/200\x1b[0m \x1b[32m━━━━━━\x1b[0m \x1b[1m20s\x1b[0m 102ms/step - loss: 0.5\n"
YOLO = (
    "  {0}/3  2.5G  1.2{0}  640: 100% ━━━━━━ 200/200 2.0it/s 1:40\n"
    "  Class  Images  Box(P  R  mAP50): 100% ━━━━━━ 50/50 4.0s/it 3:20\n"
)
EPOCHS = (1, 2, 3)

# The text, then the steps, s/it and status that it stands for.
LOGS = {
    "epochs with validation": (
        "".join(bar(120, pace) + bar(30, 0.1) for pace in (0.25, 0.25, 0.4)),
        (360, 0.3, "complete"),
    ),
    "one drawing an epoch": (
        "".join(draw(120, 120, 90 + epoch) + f"\nloss {epoch}\n" for epoch in (-1, 0, 1)),
        (360, 0.75, "complete"),
    ),
    "epochs of unequal length": (bar(200, 1, "Train") + bar(202, 1, "Train"), (402, 1, "complete")),
    "slower decoding": (3 * (bar(50, 6, "train") + bar(100, 40)), (150, 6, "complete")),
    "validation of equal length": (2 * (bar(50, 6, "train") + bar(50, 2, "valid")), (100, 6, "complete")),
    "a loss beside the bar": (bar(900, 3) + bar(100, 2, postfix="loss=0.3"), (100, 2, "complete")),
    "a loss in the label": (
        "".join(draw(done, 90, 2 * done, f"loss {1 / done:.2e} on part{'abc'[done % 3]}") for done in range(1, 91)),
        (90, 2, "complete"),
    ),
    "announced by a heading": (
        "".join(f"Epoch {epoch}/5\n" + bar(50, 2) + bar(80, 9) for epoch in (1, 2)),
        (100, 2, "interrupted"),
    ),
    "preprocessing first": (
        bar(90000, 1 / 60, "Extracting features") + bar(500, 2, until=300),
        (300, 2, "interrupted"),
    ),
    "downloads first": (
        bar(10**9, 1e-6, "model.safetensors", unit="B", unit_scale=True) + bar(50, 2),
        (50, 2, "complete"),
    ),
    "a bar of epochs around it": (
        draw(0, 3, 0, "Epoch") + "".join(bar(500, 2, "Iteration") + draw(n, 3, 1000 * n, "Epoch") for n in EPOCHS),
        (1500, 2, "complete"),
    ),
    "a labelled bar around it": (
        draw(0, 3, 0, "Training") + "".join(bar(500, 2) + draw(n, 3, 1000 * n, "Training") for n in EPOCHS),
        (1500, 2, "complete"),
    ),
    "generation in every step": (
        draw(0, 9, 0) + "".join(bar(64, 0.5, "Processed prompts") + draw(n, 9, 40 * n) for n in range(1, 6)),
        (5, 40, "interrupted"),
    ),
    "a word that holds another": (bar(500, 2, "workload-latest"), (500, 2, "complete")),
    "another unit": (bar(500, 2, unit="iter"), (500, 2, "complete")),
    "a scaled count": (bar(12000, 0.5, unit_scale=True), (12000, 0.5, "complete")),
    "no total": (bar(1, 0.002) + bar(None, 3.5, until=300), (300, 3.5, "complete")),
    "no total in epochs": (
        2 * (bar(None, 3, until=300) + bar(None, 1, until=40)) + bar(None, 3, until=100),
        (700, 3, "complete"),
    ),
    "erased before its end": (3 * bar(2000, 0.05, until=1999), (6000, 0.05, "complete")),
    "every rank draws": (
        2 * "".join(draw(max(0, n - lag), 50, 2 * max(0, n - lag)) for n in range(52) for lag in (n > 50, 1)),
        (100, 2, "complete"),
    ),
    "resumed by a jump": (resumed(4000, 4100, skipping=300), (100, 2, "interrupted")),
    "resumed with a start": (draw(4000, 5000, 0) + draw(4100, 5000, 200, initial=4000), (100, 2, "interrupted")),
    "one line of a resumed run": (draw(4281, 5000, 562, rate=0.5), (281, 2, "interrupted")),
    "killed and resumed": (bar(300, 2, until=250) + resumed(200, 300, 300), (300, 2, "complete")),
    "resumed and summed up": (resumed(4900, 5000) + summary(200.0, 5000), (100, 2, "complete")),
    "resumed after a wait": (resumed(4900, 5000, skipping=90) + summary(290.0, 5000), (100, 2, "complete")),
    "only its tail": ("".join(draw(n, 5000, 2 * n) for n in range(4000, 4010)), (4009, 2, "interrupted")),
    "Trainer": (trainer(500, 500) + summary(1250.0, 500) + bar(900, 9), (500, 2.5, "complete")),
    "Trainer stopped early": (trainer(5000, 500) + summary(1250.0, 5000), (500, 2.5, "complete")),
    "Trainer counting tokens, killed": (
        trainer(2000, 190, train_runtime=1, train_tokens_per_second=1),
        (190, 430 / 190, "interrupted"),
    ),
    "Trainer without bars": (
        "{'loss': 0.5, 'epoch': 0.9}\n{'loss': 0.5, 'epoch': 1.0}" + summary(400.0, 200, train_loss=0.5),
        (200, 2, "complete"),
    ),
    "over a day": (
        "  train_runtime = 1 day, 3:46:40.00\n  train_samples_per_second = 16.0\n  train_steps_per_second = 0.5\n",
        (50000, 2, "complete"),
    ),
    "a finished notebook bar": (" [500/500 16:40, Epoch 1/1]\nStep\tTraining Loss\n", (500, 2, "complete")),
    "a notebook's file": (notebook_file(bar(90, 9, "Map") + 2 * bar(500, 2)), (1000, 2, "complete")),
    "carriage returns lost": ((bar(90, 9, "Map") + bar(500, 2)).replace("\r", ""), (500, 2, "complete")),
    "a time before each line": (
        "".join(f"2026/01/05 12:{n:02}:00 {draw(n, 50, 60 * n)[1:]}\n" for n in range(51)),
        (50, 60, "complete"),
    ),
    "zeros from truncation": ("\0" * 2000 + bar(500, 2), (500, 2, "complete")),
    "Lightning": (bar(2, 9, "Sanity Checking") + "".join(map(lightning, range(3))), (600, 0.5, "complete")),
    "Lightning 1, whose clock runs on": (
        "".join(draw(n, 100, 200 * epoch + 2 * n, f"Epoch {epoch}") for epoch in range(3) for n in range(0, 101, 20)),
        (300, 2, "complete"),
    ),
    "Lightning with rich": (
        "Epoch 1/1  ━━━━━━╸━━━ 150/200 0:05:00 • 0:01:40 0.50it/s v_num: 0.000\n",
        (150, 2, "interrupted"),
    ),
    "Keras 2": (
        "".join(map(KERAS_2.format, EPOCHS)) + "313/313 [======] - 900s 3s/step - loss: 0.4\n",
        (600, 0.5, "complete"),
    ),
    "Keras after a slow start, stopped early": (
        "Epoch 1/9\n1/200 [....] - ETA: 59:00 - loss: 1\r" + KERAS_2.split("\n", 1)[1] + "Epoch 1: early stopping\n",
        (200, 0.5, "complete"),
    ),
    "a notebook on one line": (json.dumps(json.loads(notebook_file(2 * bar(500, 2)))), (1000, 2, "complete")),
    "losses printed while it runs": (
        bar(900, 3) + bar(100, 2, until=50) + "step 50 loss 0.3\n" + draw(100, 100, 200),
        (100, 2, "complete"),
    ),
    "timed lines over midnight": (
        bar(900, 3) + stamped("{time:%Y-%m-%d %H:%M:%S},500 INFO Step {step:,} train loss: 0.3"),
        (2000, 2, "complete"),
    ),
    "timed lines with evaluation": (
        stamped("[{time:%m/%d %H:%M:%S}] iter: {step}  loss=0.3 step: 35ms\n{time:%H:%M:%S} valid step 7 loss 0.4"),
        (2000, 2, "complete"),
    ),
    "timed lines that count each epoch": (
        stamped("{time:%H:%M:%S} - Epoch [1][{batch}/500] eta: 01:00:00, loss: 0.3"),
        (2000, 2, "complete"),
    ),
    "Keras 3": ("".join(map(KERAS_3.format, (1, 2))), (400, 0.102, "interrupted")),
    "Ultralytics": ("".join(map(YOLO.format, EPOCHS)), (600, 0.5, "complete")),
}


@pytest.fixture
def log(tmp_path):
    def saved(text, name="train.log"):
        (tmp_path / name).write_bytes(text.encode())
        return name

    return saved


def note(shown, code):
    return next(entry["text"] for entry in shown["notes"] if entry["code"] == code)


@pytest.mark.parametrize("kind", LOGS)
def test_the_training_bar_gives_the_speed(stepscope, log, kind):
    text, (steps, mean, status) = LOGS[kind]
    shown = stepscope.json("show", log(text))
    assert (shown["steps"]["count"], shown["status"]) == (steps, status)
    assert shown["steps"]["mean_s"] == pytest.approx(mean, rel=0.01)
    assert ("resumed" in notes_of(shown)) == ("resumed" in kind)


def test_the_bar_is_named_without_its_secrets(stepscope, log):
    shown = stepscope.json("show", log(3 * bar(50, 6, "train api_key=abcdef123456")))
    assert 'the bar "train api_key=***" that counts to 50, over its 3 passes' in note(shown, "reported_speed")


def test_only_evaluation_during_training_is_a_share_of_it(stepscope, log):
    outside = "{'eval_loss': 0.4, 'eval_runtime': 400.0}\n"
    shown = stepscope.json("show", log(outside + trainer(5000, 500) + summary(1250.0, 5000) + outside))
    assert shown["facts"]["reported_eval_s"] == 250
    assert shown["throughput"]["samples_per_s"] == pytest.approx(8 / 2.5)


def test_bars_that_tie_are_listed_and_one_can_be_chosen(stepscope, log):
    log(bar(900, 1, "stage one") + bar(100, 4, "stage two"))
    message = stepscope.run("show", "train.log", status=1).stderr
    assert '--bar 1 for the bar "stage one" that counts to 900' in message
    assert "100 steps at 4.00 s/it" in message
    assert stepscope.json("show", "train.log", "--bar", 1)["steps"]["mean_s"] == 1
    stepscope.run("import", "train.log", "--bar", "TWO", "--name", "second")
    assert stepscope.json("show", "second")["steps"]["mean_s"] == 4
    assert stepscope.json("compare", "second", "train.log", "--bar", 1)["runs"][0]["speedup"] == 4
    assert stepscope.json("compare", "train.log", "train.log", "--bar", "1,2")["runs"][0]["speedup"] == 0.25
    assert "several bars that --bar stage names" in stepscope.run("show", "train.log", "--bar=stage", status=1).stderr
    assert "no bar that --bar 3 names" in stepscope.run("show", "train.log", "--bar=3", status=1).stderr
    stepscope.run("compare", "second", "train.log", "--bar", "1,2,1", status=2)


def test_other_work_is_not_taken_for_training(stepscope, log):
    log(bar(900, 1, "Tokenizing train dataset") + bar(100, 4, "Evaluating"))
    assert "none that looks like training" in stepscope.run("show", "train.log", status=1).stderr
    assert stepscope.json("show", "train.log", "--bar", "eval")["steps"]["mean_s"] == 4


@pytest.mark.parametrize(
    ("text", "caveat"),
    [(bar(30, 100, "Epoch"), "a whole epoch"), (bar(5000, 0.1, "Epoch 1", unit="img", postfix="loss=1"), '"img"')],
    ids=["epochs", "images"],
)
def test_a_bar_that_counts_no_steps_says_so(stepscope, log, text, caveat):
    assert caveat in note(stepscope.json("show", log(text)), "reported_speed")


def test_two_runs_in_a_notebook_tie(stepscope, log):
    log("[1875/1875 13:40, Epoch 3/3]\n" + "[625/625 09:22, Epoch 1/1]\ndone\n" * 3)
    assert "several progress bars" in stepscope.run("show", "train.log", status=1).stderr


@pytest.mark.parametrize("text", ["9000/9000 [======] - 9s 1ms/step\n", bar(10**6, 1e-5)], ids=["Keras", "tqdm"])
def test_a_download_or_a_scan_is_no_training(stepscope, log, text):
    stepscope.run("show", log(text), status=1)


def test_the_time_left_is_no_clock(stepscope, log):
    log("".join(f"eta: 01:{59 - step}:00 iter: {step} loss: 0.3\n" for step in range(20)))
    assert "not in a format" in stepscope.run("show", "train.log", status=1).stderr


def test_dates_and_fractions_are_no_bars(stepscope, log):
    log("12/27 13:03:33 - step 10/500 - 3 of them\n01/05 10:00:00, 5 files [12:00] done\n")
    assert "not in a format" in stepscope.run("show", "train.log", status=1).stderr
