"""`torch.compile` sees the same program with the recorder as without."""

import pytest

COUNTING = """
        from torch._dynamo.utils import counters
        graphs = []
        def backend(graph, _):
            graphs.append(sum(node.op.startswith("call") for node in graph.graph.nodes))
            return graph.forward
        class Breaks(nn.Sequential):
            def forward(self, x):
                x = self[0](x)
                torch._dynamo.graph_break()
                return self[3](x.to("cpu"))
        class Plain(nn.Sequential):
            def forward(self, x): return self[3](self[0](x).relu().to("cpu"))
"""

PROGRAMS = {
    "fullgraph": "run = lambda m=torch.compile(model, backend=backend, fullgraph=True): train_step(m, optimizer)",
    "stock_module": "model = mlp(); optimizer = sgd(model); "
    "run = lambda m=torch.compile(model, backend=backend, fullgraph=True): train_step(m, optimizer)",
    "graph_break": "run = lambda m=torch.compile(Breaks(*model), backend=backend): train_step(m, optimizer)",
    "whole_step": "run = lambda f=torch.compile(train_step, backend=backend): f(model, optimizer)",
    "optimizer": "optimizer.step = torch.compile(optimizer.step, backend=backend); "
    "run = lambda: train_step(model, optimizer)",
    "loss_function": "run = lambda f=torch.compile(lambda x: model(x), backend=backend, fullgraph=True): "
    "train_step(f, optimizer)",
    "copies_hooked": "model.to('meta'); optimizer = sgd(model); torch.set_default_device('meta'); "
    "Plain.forward = lambda self, x: self[0](x.to('meta')); train_step(model, optimizer); "
    "run = lambda m=torch.compile(model, backend=backend, fullgraph=True): train_step(m, optimizer).shape",
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_same_graphs_breaks_and_losses(record, bare, program):
    source = f"""{COUNTING}
        model = Plain(*mlp()); optimizer = sgd(model)
        {PROGRAMS[program]}
        print([run() for _ in range(4)])
        print(graphs, sum(counters["graph_break"].values()))
    """
    recorded, expected = record(source), bare(source)
    assert recorded.output == expected.output
    assert len(recorded.errors.splitlines()) == len(expected.errors.splitlines())
    journal = recorded.journal
    assert len(journal.steps) == 4 + (program == "copies_hooked")
    assert journal.steps_with("forward") == journal.steps_with("backward") == list(range(len(journal.steps)))
    assert journal.observed["compiled"] is True


@pytest.mark.parametrize("program", ["fullgraph", "graph_break", "loss_function", "optimizer"])
def test_tracing_lines_in_the_window_adds_no_graph(record, bare, program):
    source = f"""{COUNTING}
        model = Plain(*mlp()); optimizer = sgd(model)
        {PROGRAMS[program]}
        print([run() for _ in range(22)])
        print(graphs, sum(counters["graph_break"].values()))
    """
    recorded = record(source, kernels=True)
    assert recorded.output == bare(source).output
    assert any(recorded.journal.column("profiled"))


def test_recompiles_are_counted_up_to_the_limit(record):
    journal = record("""
        torch._dynamo.config.cache_size_limit = 3
        model = mlp(); optimizer = sgd(model)
        compiled = torch.compile(model, backend="aot_eager", dynamic=False)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            for rows in (2, 2, 3, 4, 4, 5, 6):
                train_step(compiled, optimizer, rows)
    """).journal
    assert journal.column("compiles") == [1, 0, 1, 1, 0, 0, 0]
    assert journal.column("samples") == [2, 2, 3, 4, 4, 5, 6]
    assert journal.seconds("compile")[2] > journal.seconds("forward")[2]
    assert journal.facts["compile_limit_hit"] is True
    assert {"precision": "bf16", "grad_checkpointing": False, "model": "Sequential"}.items() <= journal.observed.items()
    if not journal.facts["version.torch"].startswith("2.1."):
        assert "size mismatch" in journal.facts["recompile_reasons"]


def test_recompile_reasons_quote_no_data(record):
    result = record("""
        model = mlp(); optimizer = sgd(model)
        @torch.compile(backend="eager")
        def forward(x, text): return model(x) * len(text)
        for text in ("patient record one", "patient record two!"):
            train_step(lambda x: forward(x, text), optimizer)
    """)
    assert result.journal.column("compiles") == [1, 1]
    assert "patient" not in str(result.journal.records)
