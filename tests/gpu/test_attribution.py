"""On a GPU, time belongs to the line that launched the work."""

import pytest
from true_steps import record_loop, true_kernel_seconds, warnings_of


def marked_line(run):
    """The row of the script's line that ends with `# guilty`."""
    ((file, number),) = run.query("SELECT file, line FROM source_lines WHERE text LIKE '%# guilty'")
    return next(line for line in run.shown["lines"] if (line["file"], line["line"]) == (file, number))


def assert_leads_with_marked_line(run, finding):
    assert warnings_of(run)[0] == finding
    assert marked_line(run)["line"] in [place["line"] for place in run.findings[finding]["where"]]


def test_kernels_belong_to_their_launch_and_not_to_the_wait(gpu):
    run = record_loop(
        gpu,
        """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.small, self.large = layers(depth=1)[0], layers(depth=3)[0]
            def forward(self, states):
                states = self.small(states)
                states = self.large(states)  # guilty
                states[0, 0].item()
                return states
        model, inputs = Net(), rows().requires_grad_()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)
        for _ in range(22):
            inputs.grad = None
            step(model, optimizer, inputs)
        """,
    )
    modules = {module["path"]: module for module in run.shown["modules"]}
    kernels = true_kernel_seconds(run)
    assert modules["large"]["forward_s"] == pytest.approx(kernels / 4, rel=0.1)
    assert modules["large"]["backward_s"] == pytest.approx(kernels / 2, rel=0.1)
    assert modules["small"]["backward_s"] == pytest.approx(kernels / 6, rel=0.1)
    assert marked_line(run)["time_s"] == pytest.approx(kernels * 3 / 4, rel=0.1)
    assert "hot_spot" not in run.findings


def test_attention_written_out(gpu):
    run = record_loop(
        gpu,
        """
        class Attention(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.project = layers(width=512, depth=1)[0]
            def forward(self, states):
                heads = self.project(states).view(8, 2048, 8, 64).transpose(1, 2)
                return (heads @ heads.transpose(-1, -2)).softmax(-1) @ heads  # guilty
        model, inputs = Attention(), rows(8 * 2048, 512)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)
        for _ in range(22):
            step(model, optimizer, inputs)
        """,
    )
    assert_leads_with_marked_line(run, "unfused_attention")
    assert run.findings["unfused_attention"]["changes"] == {"attention": "sdpa"}


def test_an_optimizer_that_loops_over_parameters(gpu):
    run = record_loop(
        gpu,
        """
        model, inputs = layers(depth=12)[0], rows(256)
        optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
        for _ in range(22):
            model(inputs).mean().backward()
            optimizer.step()  # guilty
            optimizer.zero_grad()
        """,
    )
    assert_leads_with_marked_line(run, "slow_optimizer")
    assert run.findings["slow_optimizer"]["changes"] == {"fused_optimizer": True}


def test_work_on_the_host_inside_the_model(gpu):
    run = record_loop(
        gpu,
        """
        class Masked(torch.nn.Sequential):
            def forward(self, states):
                mask = torch.rand(2048, 2048).sort().values[:1, :1].to(states)  # guilty
                return super().forward(states * mask)
        model, optimizer = layers()
        model, inputs = Masked(*model), rows(4096)
        for _ in range(22):
            step(model, optimizer, inputs)
        """,
    )
    assert_leads_with_marked_line(run, "hot_spot")
