"""Where the time within a step goes, and which of the user's lines took it."""

import pytest

EVALUATIONS = {
    "usual": ("model.eval()", "torch.no_grad()"),
    "forgot_eval_mode": ("pass", "torch.inference_mode()"),
    "forgot_no_grad": ("model.eval()", "torch.enable_grad()"),
}


@pytest.mark.parametrize("batches", ["DataLoader(pairs(6), batch_size=2)", "[(torch.randn(2, 8), 0)] * 3"])
@pytest.mark.parametrize("style", EVALUATIONS)
def test_evaluation_inside_the_loop(record, style, batches):
    switch, context = EVALUATIONS[style]
    journal = record(f"""
        model = mlp(); optimizer = sgd(model)
        model.register_forward_hook(lambda _, inputs, __: pause() if len(inputs[0]) == 2 else None)
        for i in range(1, 7):
            train_step(model, optimizer)
            if i % 3 == 0:
                {switch}
                with {context}:
                    for x, _ in {batches}:
                        model(x)
                model.train()
    """).journal
    assert journal.steps_with("eval") == [3]
    assert journal.seconds("eval")[3] >= 0.06
    assert journal.column("samples") == [4] * 6
    assert [span["phase"] for span in journal.of_type("span") if span["end"] - span["start"] >= 0.06e9] == ["eval"]


def test_an_averaged_copy_is_evaluated_and_a_transform_is_not_the_model(record):
    journal = record("""
        model, averaged = mlp(), mlp().eval(); optimizer = sgd(model)
        for i in range(5):
            x = torch.stack([nn.Dropout()(torch.randn(8)) for _ in range(4)])
            model(x).sum().backward(); optimizer.step()
            with torch.no_grad():
                for _ in range(3 * (i == 2)): averaged(torch.randn(100, 8))
    """).journal
    assert journal.steps_with("eval") == [3]
    assert journal.column("shape") == ["4x8"] * 5


def test_evaluations_loading_counts_as_evaluation(record):
    journal = record("""
        def slow_collate(rows):
            pause()
            return torch.utils.data.default_collate(rows)
        model = mlp(); optimizer = sgd(model)
        for epoch in range(2):
            for x, _ in DataLoader(pairs(8), batch_size=4):
                model(x).sum().backward(); optimizer.step()
            with torch.no_grad():
                for x, _ in DataLoader(pairs(10), batch_size=2, collate_fn=slow_collate):
                    model(x)
    """).journal
    assert journal.steps_with("eval") == [2]
    assert journal.seconds("eval")[2] >= 0.1


def test_an_evaluation_of_thousands_of_batches_keeps_its_total(record):
    result = record("""
        model = mlp(); optimizer = sgd(model)
        train_step(model, optimizer)
        start = time.monotonic()
        with torch.no_grad():
            for x, _ in DataLoader(pairs(3000)):
                model(x)
        print(time.monotonic() - start)
        train_step(model, optimizer)
    """)
    counted = sum(result.journal.seconds(phase)[1] for phase in ("eval", "gc"))
    assert counted == pytest.approx(float(result.output), rel=0.2)
    assert result.journal.column("samples") == [4, 4]


def test_a_teacher_and_a_model_in_eval_mode_are_training(record):
    journal = record("""
        teacher, student = mlp().eval(), mlp().eval(); optimizer = sgd(student)
        teacher.register_forward_hook(lambda *_: pause())
        for x, _ in DataLoader(pairs(16), batch_size=4):
            with torch.no_grad():
                target = teacher(x)
            nn.MSELoss()(student(x), target).backward()
            optimizer.step()
    """).journal
    assert journal.steps_with("eval") == []
    assert min(journal.seconds("forward")) >= 0.02
    assert journal.column("samples") == [4] * 4
    assert journal.observed["trainable_parameters"] == 354


def test_slow_data_names_the_users_line(record):
    result = record("""
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                for _ in range(30):
                    time.sleep(0.02)  # decode
                    yield torch.randn(8)
        model = mlp(); optimizer = sgd(model)
        for x in DataLoader(Stream(), batch_size=3):
            model(x).sum().backward(); optimizer.step()
    """)
    assert min(result.journal.seconds("data")) >= 0.06
    assert result.journal.busiest_site("data") == ("__iter__", result.line_of("# decode"), "")


def test_python_code_between_tiny_operators_is_blamed_and_not_the_next_large_operator(record):
    journal = record("""
        def tokenize():
            return torch.tensor(sum(number * number for number in range(10_000)) % 7).float()
        def collate(rows):
            return torch.stack([tokenize() for _ in range(8 * len(rows))]).view(-1, 8)
        model = mlp(); optimizer = sgd(model)
        for x in DataLoader(range(300), batch_size=2, collate_fn=collate):
            model(x).sum().backward(); optimizer.step()
    """).journal
    assert journal.busiest_site("data")[0] in ("tokenize", "<genexpr>")


def test_time_between_phases_names_the_line_and_the_library(record):
    result = record("""
        import threading
        def log_metrics():
            threading.Event().wait(0.05)
        model = mlp(); optimizer = sgd(model)
        for _ in range(10):
            train_step(model, optimizer)
            log_metrics()
    """)
    function, line, callee = result.journal.busiest_site("other")
    assert (function, line) == ("log_metrics", result.line_of("wait(0.05)"))
    assert callee in ("threading.Event.wait", "threading.wait")


@pytest.mark.parametrize(("result", "phase"), [("output * 2", "forward"), ("output", "other")])
def test_a_loss_is_forward_but_a_metric_beside_it_is_not(record, result, phase):
    """What adds to autograd's graph is the loss, whatever its name."""
    journal = record(f"""
        def compute_loss(output):
            time.sleep(0.1)
            return {result}
        model = mlp(); optimizer = sgd(model)
        for _ in range(5):
            output = model(torch.randn(4, 8))
            output = compute_loss(output)
            output.sum().backward(); optimizer.step()
    """).journal
    assert min(journal.seconds(phase)[2:]) >= 0.1


def test_saves_and_collections(record):
    result = record("""
        import gc
        gc.disable()
        model = mlp(); optimizer = sgd(model)
        for i in range(5):
            train_step(model, optimizer)
            torch.cuda.empty_cache()
            if i == 1: torch.save(model, "model.pt")
            if i == 2: gc.collect()
    """)
    journal = result.journal
    assert (journal.steps_with("checkpoint"), journal.steps_with("gc")) == ([2], [3])
    assert journal.busiest_site("gc")[1] == result.line_of("gc.collect")
    assert journal.facts["empty_cache_calls"] == 5


def test_a_collection_on_another_thread_covers_no_later_step(record):
    journal = record("""
        import gc, threading
        gc.disable()
        model = mlp(); optimizer = sgd(model)
        for _ in range(3): train_step(model, optimizer)
        collected, trained = threading.Event(), threading.Event()
        # Training gets the GIL between the collection's end and the recorder's callback.
        gc.callbacks.insert(0, lambda phase, _: phase == "stop" and (collected.set(), trained.wait()))
        collector = threading.Thread(target=gc.collect)
        collector.start(); collected.wait()
        for _ in range(3): train_step(model, optimizer)
        trained.set(); collector.join()
        train_step(model, optimizer)
    """).journal
    assert journal.steps_with("forward") == list(range(7))


def test_a_prefetching_thread_is_not_the_training_threads_time(record):
    journal = record("""
        import queue, threading
        ready = queue.Queue(1)
        def prefetch():
            for x, _ in DataLoader(pairs(20), batch_size=4):
                ready.put(nn.Identity()(x))
        threading.Thread(target=prefetch).start()
        model = mlp(); optimizer = sgd(model)
        for _ in range(5):
            model(ready.get()).sum().backward(); optimizer.step()
    """).journal
    assert journal.column("samples") == [4] * 5
    assert journal.steps_with("data") == []


def test_a_loss_that_has_no_value_is_left_out(record):
    journal = record("""
        model = mlp().to("meta"); optimizer = sgd(model)
        for x, _ in DataLoader(pairs(16), batch_size=4):
            model(x.to(torch.float32).to("meta")).sum().backward(); optimizer.step()
    """).journal
    assert journal.column("loss") == [None] * 4
