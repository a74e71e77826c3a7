"""The few steps that run under PyTorch's profiler."""

import json
import subprocess

import pytest
from support.runners import PACKAGE_PARENT, PYTHON, environment


def profiled_steps(journal):
    return [step["index"] for step in journal.steps if step.get("profiled")]


def trace_events(result):
    (trace,) = result.journal.of_type("trace")
    return trace["first_step"], json.loads((result.folder / trace["file"]).read_text())["traceEvents"]


def step_ranges(events):
    return sorted(event["name"] for event in events if event["name"].startswith("ProfilerStep#"))


def test_a_thirty_step_script_gets_a_window(record):
    result = record("train(30)", kernels=True)
    first_step, events = trace_events(result)
    assert (first_step, step_ranges(events)) == (15, ["ProfilerStep#15", "ProfilerStep#16", "ProfilerStep#17"])
    assert profiled_steps(result.journal) == [15, 16, 17, 18]  # The last one writes the trace.
    products = [event["args"]["Input Dims"] for event in events if event["name"] == "aten::addmm"]
    assert [dimensions[1] for dimensions in products] == [[4, 8], [4, 32]] * 3
    assert result.errors == ""


def test_the_windows_lines_are_written_before_the_next_clean_step(record):
    result = record(
        """
        import pathlib
        model = mlp(); optimizer = sgd(model)
        for _ in range(18):
            train_step(model, optimizer)
        [journal] = pathlib.Path("journals").glob("recorder-*")
        print('"moments"' in journal.read_text())
        """,
        kernels=True,
    )
    assert result.output == "True\n"


def test_the_window_fits_within_a_step_limit(record):
    result = record("train(100)", kernels=True, steps=10)
    assert step_ranges(trace_events(result)[1]) == ["ProfilerStep#7", "ProfilerStep#8", "ProfilerStep#9"]
    assert profiled_steps(result.journal) == [7, 8, 9]


def test_slow_steps_get_an_early_window_of_one_step(record):
    result = record(
        """
        from stepscope.recorder import window
        window._ENOUGH_CLEAN_NS = window._SLOW_STEP_NS = 10_000_000
        model = mlp(); optimizer = sgd(model)
        for _ in range(10):
            pause(); train_step(model, optimizer)
        """,
        kernels=True,
    )
    assert step_ranges(trace_events(result)[1]) == ["ProfilerStep#6"]


def test_a_script_that_ends_within_the_window_keeps_its_trace(record):
    assert trace_events(record("train(17)", kernels=True))[0] == 15


def test_a_long_evaluation_moves_the_window(record):
    result = record(
        """
        from stepscope.recorder import window
        window._OVERRUN_ALLOWANCE_NS = 1_000_000_000
        model = mlp(); optimizer = sgd(model)
        for i in range(30):
            train_step(model, optimizer)
            if i == 15: time.sleep(2)
        """,
        kernels=True,
    )
    assert trace_events(result)[0] == 20


@pytest.mark.parametrize("first", [3, 16])
def test_the_scripts_own_profiler_comes_first(record, first):
    result = record(
        f"""
        model = mlp(); optimizer = sgd(model)
        for _ in range({first}): train_step(model, optimizer)
        with torch.profiler.profile() as profiler:
            for _ in range(2): train_step(model, optimizer)
        print(sum(event.name == "aten::addmm" for event in profiler.events()))
        for _ in range(20): train_step(model, optimizer)
        """,
        kernels=True,
    )
    assert result.output == "4\n"
    assert not result.journal.of_type("trace")
    assert profiled_steps(result.journal) == list(range(min(first, 15), first + 3))
    assert "of its own" in result.journal.notes["no_kernel_window"]


def test_free_space_that_the_window_traps_is_taken_away():
    source = """
import ctypes, resource
from stepscope.recorder.heap import HeapKeeper
libc = ctypes.CDLL(None); libc.malloc.restype = ctypes.c_void_p; libc.free.argtypes = [ctypes.c_void_p]
blocks = [0] * 80  # A list that grew would lie above them in the heap.
def step(leaks=False):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for index in range(80): blocks[index] = ctypes.memset(libc.malloc(100_000), 1, 100_000)
    if leaks: libc.malloc(100_000)
    for block in blocks: libc.free(block)
    keeper.step_ended(not leaks)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
keeper = HeapKeeper()
early = [step() for _ in range(6)][-1]
keeper.window_opens(); step(leaks=True); trapped = step(leaks=True); keeper.window_closed()
print(early, trapped, [step() for _ in range(8)][-1], int(keeper.has_changed()))
"""
    printed = subprocess.check_output([PYTHON, "-c", source], env=environment(search_path=[PACKAGE_PARENT]))
    early, trapped, late, has_changed = map(int, printed.split())
    assert trapped < early / 10
    assert (late, has_changed) == (pytest.approx(early, rel=0.2), 0)


def test_tracing_keeps_no_tensor_alive(record):
    result = record(
        """
        import gc, weakref
        gc.disable()
        model = mlp(); optimizer = sgd(model)
        def one_step():
            output = model(torch.randn(4, 8))
            output.sum().backward(); optimizer.step()
            return weakref.ref(output)
        outputs = [one_step() for _ in range(22)]
        time.sleep(0.2)  # The stack sampler may hold a frame for a moment.
        print(sum(output() is not None for output in outputs))
        """,
        kernels=True,
    )
    assert profiled_steps(result.journal)
    assert result.output == "0\n"
