"""Time that a script spends at a known place is found there. Sleeps make the right answer known."""

import sys
import textwrap

import pytest

PRELUDE = """
import time, torch
from torch import nn
torch.set_num_threads(1)

class SlowGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, states):
        return states.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(0.01)  # slow backward
        return gradient

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(32, 32)

    def forward(self, states):
        return self.linear(states).relu()

class Net(nn.Module):
    def __init__(self, block=Block):
        super().__init__()
        self.blocks = nn.Sequential(block(), block())
        self.head = nn.Linear(32, 1)

    def forward(self, states):
        return self.head(self.blocks(states))

def train(model, loss_of=None, batches=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for batch in batches or [torch.randn(64, 32)] * 22:
        loss = loss_of(batch) if loss_of else model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
"""

SLOW_BLOCK = """
class Slow(Block):
    def forward(self, states):
        token = "hf_AbCdEfGhIjKlMnOpQrStUvWxYz01234567"
        time.sleep(0.02)  # guilty
        return SlowGradient.apply(self.linear(states))
"""


class Script:
    def __init__(self, stepscope, source, *flags, name="run"):
        self.text = PRELUDE + textwrap.dedent(source)
        (stepscope.folder / "train.py").write_text(self.text)
        stepscope.run("record", "--name", name, *flags, "--", sys.executable, "train.py")
        self.shown = stepscope.json("show", name)
        self.modules = {module["path"]: module for module in self.shown["modules"]}
        # The machine that runs the tests may be busy, or become so.
        self.warnings = [
            finding
            for finding in self.shown["findings"]
            if (finding["severity"] != "hint" or finding["explained_by"] == "busy_machine")
            and finding["id"] not in ("busy_machine", "slowdown_over_time")
        ]

    def number_of(self, mark):
        return next(number for number, line in enumerate(self.text.splitlines(), 1) if line.endswith(f"# {mark}"))

    def line(self, mark):
        wanted = self.number_of(mark)
        return next(row for row in self.shown["lines"] if row["line"] == wanted and row["file"].endswith("train.py"))

    def assert_leads(self, finding):
        assert self.warnings[0]["id"] == finding
        assert self.warnings[0]["where"][0]["line"] == self.number_of("guilty")


def about(seconds):
    """Sleeps overrun on a busy machine."""
    return pytest.approx(1.15 * seconds, rel=0.35)


def test_forward_and_backward_time_go_to_the_module_and_the_forward_line(stepscope):
    run = Script(stepscope, SLOW_BLOCK + "train(Net(Slow))")
    block = run.modules["blocks.*"]
    assert (block["class"], block["instances"], block["calls"]) == ("Slow", 2, 2)
    assert (block["forward_s"], block["backward_s"], block["recompute_s"]) == (about(0.04), about(0.02), 0)
    assert run.modules["head"]["forward_s"] < block["forward_s"] / 10
    assert run.line("guilty")["phases_s"] == {"forward": about(0.04)}
    assert run.line("slow backward")["phases_s"]["backward"] == about(0.02)
    assert sum(line["time_s"] for line in run.shown["lines"]) == pytest.approx(run.shown["steps"]["mean_s"], rel=0.05)
    run.assert_leads("hot_spot")


def test_a_backward_pass_goes_to_its_forward_line(stepscope):
    run = Script(
        stepscope,
        """
        model = nn.Linear(1024, 1024)
        def loss_of(batch):
            states = model(batch)  # product
            return states.sum()
        train(model, loss_of, [torch.randn(256, 1024)] * 22)
        """,
    )
    assert run.line("product")["phases_s"]["backward"] > 0.8 * run.shown["phases_s"]["backward"]


@pytest.mark.parametrize("reentrant", [True, False])
def test_recomputation_is_kept_apart(stepscope, reentrant):
    run = Script(
        stepscope,
        SLOW_BLOCK
        + f"""
from torch.utils.checkpoint import checkpoint
class Checkpointed(Net):
    def forward(self, states):
        return self.head(checkpoint(self.blocks, states.requires_grad_(), use_reentrant={reentrant}))
train(Checkpointed(Slow))
""",
    )
    block = run.modules["blocks.*"]
    assert (block["forward_s"], block["recompute_s"], block["backward_s"]) == (about(0.04), about(0.04), about(0.02))
    assert block["calls"] == 2


def test_source_is_masked_and_stays_out_of_exports(stepscope, library):
    Script(stepscope, SLOW_BLOCK + "train(Net(Slow))")
    stored = (library / "run.stepscope").read_bytes()
    assert b"time.sleep(0.02)" in stored
    assert b"token = " in stored
    assert b"AbCdEfGh" not in stored
    assert "time.sleep(0.02)" in stepscope.run("show", "run").stdout
    for kind in ("markdown", "html"):
        exported = stepscope.run("export", "run", "--format", kind, "-o", "-").stdout
        assert "train.py:" in exported
        assert "time.sleep(0.02)" not in exported


def test_source_can_be_left_out(stepscope, library):
    run = Script(stepscope, SLOW_BLOCK + "train(Net(Slow))", "--no-source")
    assert b"time.sleep(0.02)" not in (library / "run.stepscope").read_bytes()
    run.assert_leads("hot_spot")


def test_a_loop_of_tiny_calls_in_the_loss(stepscope):
    Script(
        stepscope,
        """
        model = Net()
        def loss_of(batch):
            scores, total = model(batch.repeat(8, 1)), 0
            for row in scores.unbind():
                total = total + (row - 1).square().sum()  # guilty
            return total / 512
        train(model, loss_of)
        """,
    ).assert_leads("hot_spot")


def test_elementwise_work_on_a_large_table_is_never_called_healthy(stepscope):
    run = Script(
        stepscope,
        """
        class Tabled(Net):
            def forward(self, states):
                table = torch.arange(2_000_000.0).sin().cos()  # guilty
                return super().forward(states + table[:32])
        train(Tabled())
        """,
    )
    run.assert_leads("hot_spot")
    assert run.shown["verdict_lead"] != "healthy"


def test_gradients_that_no_optimizer_uses(stepscope):
    run = Script(
        stepscope,
        """
        student, teacher = Net(), nn.Sequential(nn.Linear(32, 1024), nn.Linear(1024, 1024), nn.Linear(1024, 1))
        train(student, lambda batch: (student(batch) - teacher(batch)).square().mean())  # guilty
        """,
    )
    run.assert_leads("hot_spot")
    assert run.warnings[0]["where"][0]["module"] == "teacher"


def test_a_large_model_is_no_hot_spot_and_its_work_is_counted(stepscope):
    run = Script(stepscope, "train(nn.Sequential(nn.Linear(1024, 1024)), batches=[torch.randn(512, 1024)] * 22)")
    assert "hot_spot" not in [finding["id"] for finding in run.shown["findings"]]
    products = [row for row in run.shown["operators"] if row["flops"]]
    assert sum(row["flops"] for row in products) == pytest.approx(2 * 2 * 512 * 1024 * 1024, rel=0.01)
    assert all(row["floor_s"] > 0 and row["bytes"] > 4 * 1024 * 1024 for row in products)


def test_a_line_in_a_loaders_worker(stepscope):
    run = Script(
        stepscope,
        """
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 44
            def __getitem__(self, index):
                time.sleep(0.02)  # guilty
                return torch.randn(32)
        train(Net(), batches=torch.utils.data.DataLoader(Rows(), 2, num_workers=1))
        """,
    )
    run.assert_leads("input_bound")
    assert run.line("guilty")["in_worker"]


def test_a_graph_break_has_its_line(stepscope):
    run = Script(
        stepscope,
        """
        class Breaks(Net):
            def forward(self, states):
                states = self.blocks(states)
                torch._dynamo.graph_break()  # guilty
                return self.head(states)
        train(torch.compile(Breaks(), backend="aot_eager"))
        """,
    )
    (finding,) = (finding for finding in run.shown["findings"] if finding["id"] == "graph_break")
    assert finding["where"][0]["line"] == run.number_of("guilty")


def test_a_comparison_names_the_code_that_changed_though_lines_moved(stepscope):
    steady = "class Steady(Net):\n    def forward(self, states):\n        time.sleep(0.03)\n"
    steady += "        return super().forward(states)\n"
    Script(stepscope, steady + "train(Steady())", name="before")
    after = Script(stepscope, SLOW_BLOCK + steady + "train(Steady(Slow))", name="after")
    (compared,) = stepscope.json("compare", "before", "after")["runs"]
    assert compared["verdict"] == "slower"
    changed = [line["line"] for line in compared["changed_lines"]]
    assert changed == [after.number_of("guilty"), after.number_of("slow backward")]
    assert compared["changed_modules"][0]["module"] == "blocks.*"


def test_a_debugger_keeps_its_trace_function(stepscope):
    run = Script(
        stepscope,
        SLOW_BLOCK
        + """
import sys
def debugger(frame, event, argument):
    return None
sys.settrace(debugger)
train(Net(Slow))
assert sys.gettrace() is debugger
""",
    )
    assert "no_lines" in [note["code"] for note in run.shown["notes"]]
    assert run.modules["blocks.*"]["forward_s"] == about(0.04)


def test_an_imported_trace_with_stacks(stepscope):
    profiled = """
model = Net(Slow)
with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
    train(model, batches=[torch.randn(64, 32)] * 6)
profiler.export_chrome_trace("trace.json")
"""
    Script(stepscope, SLOW_BLOCK + profiled, "--kernels", "off")
    shown = stepscope.json("show", "trace.json")
    (block,) = (module for module in shown["modules"] if module["class"] == "Slow")
    assert (block["forward_s"], block["backward_s"]) == (about(0.04), about(0.02))
    assert shown["lines"][0]["function"] == "forward"
