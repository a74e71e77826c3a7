"""Host work costs the time for which it leaves the GPU idle: no more, and no less."""

import pytest
from true_steps import assert_steps_are_true, record_loop, true_kernel_seconds, true_step_seconds, warnings_of

SET_UP = """
model, optimizer = layers()
inputs = rows(65536)
"""

HIDDEN = {
    "loader": """
for _ in torch.utils.data.DataLoader(range(24), collate_fn=lambda _: time.sleep(0.04) or 0):
    step(model, optimizer, inputs)
""",
    "save": """
import io
for index in range(24):
    step(model, optimizer, inputs)
    if index % 4 == 3:
        torch.save(model[0].bias, io.BytesIO())
""",
    "evaluation": """
for index in range(24):
    step(model, optimizer, inputs)
    if index % 4 == 3:
        with torch.no_grad():
            model(inputs[:32]).mean().item()
""",
    "logging": """
for _ in range(24):
    loss = step(model, optimizer, inputs)
    time.sleep(0.04)
    loss.item()
""",
}

# Each with the finding that must lead.
EXPOSED = {
    "loader after a read": (
        "input_bound",
        """
for _ in torch.utils.data.DataLoader(range(24), collate_fn=lambda _: time.sleep(0.04) or 0):
    step(model, optimizer, inputs).item()
""",
    ),
    "loader slower than the GPU": (
        "input_bound",
        """
for _ in torch.utils.data.DataLoader(range(24), collate_fn=lambda _: time.sleep(0.13) or 0):
    step(model, optimizer, inputs)
""",
    ),
    "blocking upload": (
        "input_bound",
        """
on_host = rows(65536, device="cpu")
for _ in range(24):
    step(model, optimizer, on_host.to("cuda")).item()
""",
    ),
    "logging after a read": (
        "housekeeping",
        """
for _ in range(24):
    step(model, optimizer, inputs).item()
    time.sleep(0.04)
""",
    ),
    "work in a hook after a read": (
        "host_sync",
        """
def inspect(module, arguments, output):
    output[0, 0].item()
    time.sleep(0.04)
model[1].register_forward_hook(inspect)
for _ in range(24):
    step(model, optimizer, inputs)
""",
    ),
    "a read for each of many values": (
        "host_sync",
        """
for _ in range(24):
    step(model, optimizer, inputs)
    norms = [model[0].bias[index].abs().item() for index in range(1000)]
""",
    ),
    "slow save": (
        "checkpoint_stall",
        """
class SlowDisk:
    def write(self, data):
        time.sleep(0.15 * (len(data) > 8000))
    def flush(self):
        pass
for index in range(24):
    step(model, optimizer, inputs)
    if index % 4 == 3:
        torch.save(model[0].bias, SlowDisk())
""",
    ),
}


def in_each_mode(names):
    return [
        pytest.param(name, kernels, marks=() if kernels == "window" else pytest.mark.full)
        for name in names
        for kernels in ("window", "cupti", "off")
    ]


@pytest.mark.parametrize(("work", "kernels"), in_each_mode(HIDDEN))
def test_work_that_the_gpu_hides_is_no_finding(gpu, work, kernels):
    run = record_loop(gpu, SET_UP + HIDDEN[work], kernels)
    assert_steps_are_true(run, 24)
    assert warnings_of(run) == []
    idle = true_step_seconds(run) - true_kernel_seconds(run)
    for finding in run.findings.values():
        assert finding["saving_s_per_step"][0] <= idle


@pytest.mark.parametrize(
    ("work", "kernels"),
    # Without kernels, the host's reads are not seen.
    [case for case in in_each_mode(EXPOSED) if (EXPOSED[case.values[0]][0], case.values[1]) != ("host_sync", "off")],
)
def test_idle_time_is_charged_in_full_to_its_cause(gpu, work, kernels):
    cause, loop = EXPOSED[work]
    run = record_loop(gpu, SET_UP + loop, kernels, largest_copy_mib=1)
    assert_steps_are_true(run, 24)
    assert warnings_of(run) == [cause]
    idle = true_step_seconds(run) - true_kernel_seconds(run)
    assert run.findings[cause]["saving_s_per_step"][1] == pytest.approx(idle, rel=0.2)
