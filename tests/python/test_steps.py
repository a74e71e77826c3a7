"""Where steps begin and end, whatever the loop looks like."""

import pytest


def test_plain_loop(record):
    result = record("""
        model = mlp()
        optimizer = torch.optim.AdamW(model.parameters())
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
        for x, y in DataLoader(pairs(22), batch_size=4):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            print(loss.item())
    """)
    journal = result.journal
    assert journal.column("samples") == [4, 4, 4, 4, 4, 2]
    assert journal.column("loss") == [float(line) for line in result.output.split()]
    assert journal.column("tokens") == [None] * 6
    for phase in ("data", "forward", "backward", "optimizer"):
        assert journal.steps_with(phase) == list(range(6))
    expected = {"batch_size": 4, "grad_accum": 1, "device": "cpu", "precision": "fp32", "parameters": 354}
    expected.update(optimizer="AdamW", grad_clipping=True, loader_workers=0, threads=1, world_size=1, compiled=False)
    assert expected.items() <= journal.observed.items()
    assert journal.facts["framework"] == "loop"
    assert journal.facts["matmul_flops.fp32"] > 1e6
    assert journal.records[-1]["status"] == "complete"


def test_accumulation_with_a_short_last_step(record):
    journal = record("""
        model = mlp(); optimizer = sgd(model)
        for i, (x, y) in enumerate(DataLoader(pairs(32), batch_size=4), 1):
            model(x).sum().backward()
            if i % 3 == 0 or i == 8:
                optimizer.step()
    """).journal
    assert journal.column("micro_batches") == [3, 3, 2]
    assert journal.column("samples") == [12, 12, 8]
    assert (journal.observed["batch_size"], journal.observed["grad_accum"]) == (4, 3)


def test_extra_backward_passes_are_not_micro_batches(record):
    journal = record("""
        model = mlp(); optimizer = sgd(model)
        for _ in range(3):
            x = torch.randn(4, 8, requires_grad=True)
            output = model(x)
            penalty, = torch.autograd.grad(output.sum(), x, create_graph=True)
            output.mean().backward(retain_graph=True)
            penalty.square().sum().backward()
            optimizer.step()
    """).journal
    assert journal.column("samples") == [4, 4, 4]


@pytest.mark.parametrize("fused", [False, True])
def test_steps_that_grad_scaler_skips_still_count(record, fused):
    result = record(f"""
        if not hasattr(torch.amp, "GradScaler"):
            sys.exit(print("no CPU scaler"))
        model = mlp(); optimizer = torch.optim.AdamW(model.parameters(), fused={fused})
        scaler = torch.amp.GradScaler("cpu")
        for i in range(6):
            loss = model(torch.randn(4, 8)).mean() * (float("inf") if i in (0, 3) else 0) + 2
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
    """)
    if "no CPU scaler" in result.output:
        pytest.skip("this PyTorch scales on GPUs only")
    assert result.journal.column("loss") == [None, 2, 2, None, 2, 2]
    assert result.journal.column("micro_batches") == [1] * 6


def test_a_gans_optimizers_make_one_step(record):
    journal = record("""
        generator, critic = nn.Linear(3, 8), mlp()
        generator_optimizer, critic_optimizer = torch.optim.Adam(generator.parameters()), sgd(critic)
        for x, _ in DataLoader(pairs(20), batch_size=4):
            critic(x).mean().backward()
            with torch.no_grad():
                fake = generator(torch.randn(4, 3))
            critic(fake).mean().backward()
            critic_optimizer.step()
            critic(generator(torch.randn(4, 3))).mean().backward()
            generator_optimizer.step()
    """).journal
    assert journal.column("samples") == [4] * 5
    assert journal.steps_with("eval") == []
    assert journal.observed["optimizer"] == "SGD+Adam"
    assert journal.observed["trainable_parameters"] == 354 + 32


def test_a_second_optimizer_can_take_over(record):
    journal = record("""
        model = mlp(); first, second = sgd(model), sgd(model)
        for optimizer in [first] * 4 + [second] * 4:
            train_step(model, optimizer)
    """).journal
    assert journal.column("samples") == [4] * 8


CUSTOM_OPTIMIZERS = {
    "own": """
        class Custom(torch.optim.Optimizer):
            def __init__(self, parameters): super().__init__(parameters, {})
            def step(self): pause()
    """,
    "subclass": """
        torch.optim.SGD(mlp().parameters(), lr=1)
        class Custom(torch.optim.SGD):
            def __init__(self, parameters): super().__init__(parameters, lr=0.1)
            def step(self): super().step(); pause()
    """,
    "wrapper": """
        class Custom(torch.optim.Optimizer):
            def __init__(self, parameters):
                self.inner = torch.optim.SGD(parameters, lr=0.1)
                super().__init__(self.inner.param_groups, {})
            def step(self): self.inner.step(); pause()
    """,
}


@pytest.mark.parametrize("kind", CUSTOM_OPTIMIZERS)
def test_custom_optimizer(record, kind):
    journal = record(f"""{CUSTOM_OPTIMIZERS[kind]}
        model = mlp(); optimizer = Custom(model.parameters())
        for _ in range(4):
            train_step(model, optimizer)
    """).journal
    assert journal.column("samples") == [4] * 4
    assert min(journal.seconds("optimizer")) >= 0.02


def test_a_closure_is_split_into_its_phases(record):
    journal = record("""
        model = mlp(); optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)
        model.register_forward_hook(lambda *_: pause())
        def closure():
            optimizer.zero_grad()
            loss = model(torch.randn(4, 8)).square().mean()
            loss.backward()
            return loss
        for _ in range(3):
            optimizer.step(closure)
    """).journal
    assert len(journal.steps) == 3
    assert min(journal.seconds("forward")) >= 0.02


def test_weights_updated_by_hand(record):
    journal = record("""
        model = mlp()
        for _ in range(4):
            model(torch.randn(4, 8)).sum().backward()
            for parameter in model.parameters():
                parameter.data -= 0.01 * parameter.grad
    """).journal
    assert journal.column("samples") == [4] * 4
    assert "each backward pass" in journal.notes["steps_inferred"]


def test_optimizers_that_step_inside_backward(record):
    journal = record("""
        model = mlp()
        optimizers = {p: torch.optim.SGD([p], lr=0.1) for p in model.parameters()}
        for parameter in model.parameters():
            parameter.register_post_accumulate_grad_hook(lambda p: optimizers[p].step())
        for _ in range(3):
            model(torch.randn(4, 8)).sum().backward()
    """).journal
    assert journal.column("samples") == [4] * 3


def test_a_model_without_modules(record):
    journal = record("""
        weight = torch.zeros(8, 2, requires_grad=True); optimizer = torch.optim.SGD([weight], lr=0.1)
        for x, y in DataLoader(pairs(12), batch_size=4):
            pause()
            nn.functional.cross_entropy(x @ weight, y).backward()
            optimizer.step()
    """).journal
    assert journal.column("samples") == [4] * 3
    assert min(journal.seconds("forward")) >= 0.02
    assert journal.observed["parameters"] == 16


@pytest.mark.parametrize("place", ["forward", "backward", "update"])
def test_steps_go_on_after_a_caught_error(record, place):
    journal = record(f"""
        def fail_once(*_):
            if i == 2: raise MemoryError
        model = mlp(); optimizer = sgd(model)
        {{"forward": model[0].register_forward_hook, "backward": model[0].weight.register_hook,
          "update": optimizer.register_step_pre_hook}}["{place}"](fail_once)
        for i in range(6):
            try: train_step(model, optimizer)
            except MemoryError: pass
            pause()
    """).journal
    assert len(journal.steps) == 5
    assert min(journal.seconds("other")[1:]) >= 0.02


def test_training_on_another_thread(record):
    journal = record("""
        import threading
        thread = threading.Thread(target=train, args=[5]); thread.start(); thread.join()
    """).journal
    assert journal.column("samples")[1:] == [4] * 4


def test_start_up_is_not_part_of_the_first_step(record):
    journal = record("""
        loader = DataLoader(pairs(8), batch_size=4)
        next(iter(loader))
        model = mlp(); optimizer = sgd(model)
        with torch.no_grad(): model(torch.randn(1, 8))
        print(time.monotonic_ns(), file=open("ready", "w"))
        for x, _ in loader:
            model(x).sum().backward(); optimizer.step()
    """)
    assert journal.journal.steps[0]["start"] > int((journal.script.parent / "ready").read_text())
    assert journal.journal.column("samples") == [4, 4]


def test_step_limit_ends_the_script_cleanly(record):
    result = record(
        """
        try:
            train(1000)
        except Exception:
            print("caught")
        finally:
            print("cleaned up")
        """,
        steps=5,
    )
    assert (result.output, result.errors) == ("cleaned up\n", "")
    assert len(result.journal.steps) == 5
    assert result.journal.records[-1]["status"] == "complete"


def test_step_limit_holds_when_the_script_swallows_it(record):
    result = record(
        """
        try: train(1000)
        except: pass
        train(1000)
        print("not reached")
        """,
        steps=3,
    )
    assert (len(result.journal.steps), result.output) == (3, "")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("mlp()(torch.randn(1, 8))", "never ran a backward pass"),
        ("m(torch.randn(1, 8)).sum().backward()", "before any"),
    ],
)
def test_no_steps_are_explained(record, source, reason):
    (journal,) = record(f"m = mlp(); optimizer = sgd(m); {source}").journals
    assert not journal.steps
    assert reason in journal.notes["no_steps"]
