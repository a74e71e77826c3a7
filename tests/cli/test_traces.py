import gzip
import json
import re
import sqlite3

import pytest
from constructed import BACKWARD, DATA, GEMM, OPTIMIZER, Trace, notes_of, seconds_in


def training_trace(steps=3, marked=True, start=0, **members):
    """Steps of 100 ms: data 20, forward 30, backward 40, optimizer 10. The GPU works from 25 to 95."""
    trace = Trace(**members)
    for number in range(steps):
        at = start + 100 * number
        if marked:
            trace.step(start + number, at, 100)
        trace.mark(DATA, at, 20)
        trace.operator("aten::linear", at + 20, 30)
        trace.operator(BACKWARD, at + 50, 40, thread=2)
        trace.mark(OPTIMIZER, at + 90, 10)
        trace.kernel(GEMM, at + 25, 30, launched=at + 21)
        trace.kernel("wgrad_kernel", at + 55, 40, launched=at + 51)
    return trace


@pytest.fixture
def show(stepscope, tmp_path):
    def shown(content):
        path = tmp_path / "input"
        content = content.text() if isinstance(content, Trace) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return stepscope.json("show", path)

    return shown


def test_phases_device_time_and_idle_causes(show):
    shown = show(training_trace())
    assert seconds_in(shown["phases_s"]) == {"data": 20, "forward": 30, "backward": 40, "optimizer": 10}
    assert seconds_in(shown["device_phases_s"]) == {"forward": 30, "backward": 40}
    assert seconds_in(shown["gpu"]["idle_s_per_step"]) == {"data": 20, "launch": 10}
    assert shown["throughput"] == {"samples_per_s": None, "tokens_per_s": None}


def test_kernels_belong_to_the_step_that_launched_them(stepscope, tmp_path):
    trace = Trace()
    trace.step(1, 0, 10)
    trace.step(2, 10, 10)
    trace.kernel("launched_before_recording", 1, 1)
    trace.kernel("late", 15, 1, launched=5)
    trace.kernel("launch_lost", 16, 1)
    trace.kernel("after_the_end", 30, 1, launched=12)
    stepscope.run("import", trace.save(tmp_path / "trace.json"), "-o", "run.stepscope")
    rows = sqlite3.connect(tmp_path / "run.stepscope").execute(
        "SELECT name, step FROM kernel_totals JOIN kernels ON kernels.id = kernel_id"
    )
    assert dict(rows) == {"launched_before_recording": None, "late": 0, "launch_lost": 0, "after_the_end": 1}


def test_busy_time_is_a_union_and_host_events_are_no_gpu_work(show):
    trace = Trace()
    trace.step(1, 0, 20)
    trace.kernel(GEMM, 0, 10, launched=0)
    trace.kernel("ncclDevKernel_AllReduce", 5, 10, launched=1, stream=9)
    trace.kernel("Memcpy HtoD (Pinned -> Device)", 18, 2, launched=2, category="gpu_memcpy")
    trace.operator("triton_poi_fused_0", 0, 20, stream=0)
    trace.add("gpu_user_annotation", "ProfilerStep#2", 0, 20)
    shown = show(trace)
    gpu = shown["gpu"]
    assert (shown["steps"]["count"], gpu["kernel_count"]) == (1, 2)
    assert (gpu["kernel_time_s"], gpu["busy_s"], gpu["span_s"]) == pytest.approx((0.020, 0.017, 0.020))
    assert gpu["exposed_communication_s_per_step"] == pytest.approx(0.005)


def test_operators_self_time_stands_in_on_a_cpu(show):
    trace = Trace()
    trace.step(1, 0, 10)
    trace.operator("aten::linear", 0, 10)
    shapes = {"Input Dims": [[8], [4, 16], [16, 8], [], []], "Input type": ["c10::BFloat16"] * 3 + ["Scalar"] * 2}
    trace.operator("aten::addmm", 1, 7, **shapes)
    shown = show(trace)
    assert [(kernel["name"], kernel["time_s"]) for kernel in shown["kernels"]] == [
        ("aten::addmm", 0.007),
        ("aten::linear", 0.003),
    ]
    assert shown["settings"]["precision"]["observed"] == "bf16"
    assert shown["facts"]["window_flops_per_step"] == 2 * 4 * 16 * 8
    assert (shown["gpu"], shown["device_phases_s"]) == (None, None)


def test_a_closure_inside_the_optimizer_keeps_its_phases(show):
    trace = Trace()
    trace.step(1, 0, 100)
    trace.mark(OPTIMIZER, 0, 80)
    trace.mark("[pl][profile][Strategy]SingleDeviceStrategy.training_step", 0, 30)
    trace.operator(BACKWARD, 30, 40)
    trace.mark("validation", 80, 20)
    trace.mark("DistributedDataParallel.forward", 85, 10)
    assert seconds_in(show(trace)["phases_s"]) == {"forward": 30, "backward": 40, "optimizer": 10, "eval": 20}


def test_nanoseconds_survive_a_19_digit_time(show):
    event = '{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":%s,"dur":0.003}'
    shown = show("[" + event % "1712195495505582.988" + "," + event % "1712195495505582.993" + "]")
    assert (shown["gpu"]["busy_s"], shown["gpu"]["span_s"]) == pytest.approx((6e-9, 8e-9))


def test_a_stub_step_is_counted_but_not_averaged(show):
    trace = training_trace(2)
    trace.step(2, 200, 0.05)
    steps = show(trace)["steps"]
    assert (steps["count"], steps["mean_s"]) == (3, pytest.approx(0.1))


def test_steps_are_inferred_from_optimizer_calls(show):
    trace = training_trace(4, marked=False)
    for number in range(4):
        trace.mark("Optimizer.step#Muon.step", 100 * number + 90, 0.001)
    shown = show(trace)
    assert shown["steps"]["durations_s"] == pytest.approx([0.1] * 4)
    assert shown["steps"]["inferred"]


def test_steps_are_inferred_from_repetition_and_not_from_layers(show):
    trace = Trace()
    names = ["embed", *["attention", "mlp"] * 4, "loss", "fused_adam"]
    for position, name in enumerate((names * 6)[3:]):
        trace.kernel(name, position, 0.5)
    assert show(trace)["steps"]["durations_s"] == pytest.approx([0.011] * 4)

    layers = Trace()
    for position, name in enumerate((["norm", "attention", "mlp"] * 12)[1:]):
        layers.kernel(name, position, 0.5)
    assert show(layers)["steps"]["count"] == 0


SAVED_FORMS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzip members": lambda text: gzip.compress(text[:500].encode()) + gzip.compress(text[500:].encode()),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "sorted keys": lambda text: json.dumps(json.loads(text), sort_keys=True),
    "bare array": lambda text: json.dumps(json.loads(text)["traceEvents"][::-1]),
    "a long value first": lambda text: json.dumps({"INFO": "x" * 3_000_000, **json.loads(text)}),
    "whole numbers with a point": lambda text: json.dumps(
        json.loads(text, parse_int=float) | {"baseTimeNanoseconds": 0}
    ),
    "trailing comma": lambda text: re.sub(r"\}\n \]", "},\n ]", text),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_clean_result(show, form):
    text = training_trace(400).text()
    assert show(SAVED_FORMS[form](text)) == show(text)


@pytest.mark.parametrize(
    ("raw", "name"),
    [
        (b'say("a", "b")', 'say("a", "b")'),
        (b"tab\there", "tab\there"),
        (b"bad\xffbyte", "bad\ufffdbyte"),
        (b"cut\xe6\x97", "cut\ufffd"),
        (b"C:\\Users\\me\\", "C:\\Users\\me\\"),
        (b"\\ud83d\\ude00 \\u00e9", "\U0001f600 \u00e9"),
    ],
)
def test_broken_names_are_saved(show, raw, name):
    shown = show(training_trace().text().encode().replace(b"wgrad_kernel", raw))
    assert (shown["kernels"][0]["name"], shown["kernels"][0]["count"]) == (name, 3)
    assert "malformed_events" not in notes_of(shown)


def test_memory_events_without_a_size_give_no_profile(stepscope, tmp_path):
    for rank in range(2):
        trace = training_trace(distributedInfo={"rank": rank, "world_size": 2})
        trace.events += [{"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "ts": 5}] * 3
        trace.save(tmp_path / f"ranks/{rank}.json")
    assert stepscope.json("show", tmp_path / "ranks")["memory"] is None


def test_unusable_events_are_skipped_and_counted(show):
    trace = training_trace()
    for start, duration in [(float("nan"), 1), (10**30, 1), (5, -1), (5, float("inf")), (5, None)]:
        trace.events.insert(3, {"ph": "X", "cat": "kernel", "name": "bad", "pid": 0, "ts": start, "dur": duration})
    trace.events[-2]["args"]["huge"] = 10**40
    trace.events.insert(2, "BROKEN")
    shown = show(trace.text().replace('"BROKEN"', '{"ph": "X", "name" 12 {{ "ts": }'))
    assert shown["gpu"]["kernel_count"] == 6
    assert (notes_of(shown)["untimed_events"], notes_of(shown)["malformed_events"]) == (5, 1)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_trace_gives_what_came_before_the_cut(show, pack):
    whole = pack(training_trace(400).text().encode())
    shown = show(whole[: len(whole) // 2])
    assert 150 < shown["steps"]["count"] < 250
    assert "cut_short" in notes_of(shown)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\x1f\x8b\x08 nonsense", "damaged gzip"),
        (b'{"model_type": "bert"}', "not a trace"),
        (b'{"traceEvents": []}', "no operators, kernels or steps"),
        (b'{"traceEvents": [{"ph": "X", "na', "cut short"),
        (b'{"traceEvents": [{"args": ' + b"[" * 100_000, "malformed"),
        (b"Dear diary", "not in a format"),
        (b"PK\x03\x04 half a zip", "zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_message_and_leaves_no_run(stepscope, tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    errors = stepscope.run("import", "bad.json", status=1).stderr
    assert errors.startswith("stepscope: bad.json: ")
    assert cause in errors
    assert errors.count("\n") == 1
    assert stepscope.json("list") == []


@pytest.mark.parametrize(
    ("start", "filler", "cause"), [(b"", b" ", "expands more than"), (b'{"name": "', b"x", "longer than")]
)
def test_limits_stop_a_file_that_would_fill_memory(stepscope, tmp_path, start, filler, cause):
    (tmp_path / "bomb").write_bytes(gzip.compress(b'{"traceEvents": [' + start) + gzip.compress(filler * 2**24) * 600)
    assert cause in stepscope.run("show", "bomb", status=1).stderr


def test_a_folder_is_one_run(stepscope, tmp_path):
    for rank in (1, 0):
        training_trace(distributedInfo={"rank": rank, "world_size": 2}, process=rank).save(
            tmp_path / f"ranks/{9 - rank}.json"
        )
    (tmp_path / "ranks/notes.txt").write_text("not a trace")
    shown = stepscope.json("show", "ranks")
    assert (shown["name"], shown["ranks"], shown["steps"]["count"], shown["gpu"]["kernel_count"]) == ("ranks", 2, 3, 12)
    stepscope.run("import", "ranks/8.json", "ranks/9.json", "--name", "together")
    assert stepscope.json("show", "together")["ranks"] == 2


def test_windows_of_one_process_are_one_rank_and_other_runs_are_refused(stepscope, tmp_path):
    training_trace().save(tmp_path / "runs/first.json")
    training_trace(start=1000).save(tmp_path / "runs/second.json")
    shown = stepscope.json("show", "runs")
    assert (shown["ranks"], shown["steps"]["count"]) == (1, 6)
    training_trace(start=5000, process=7).save(tmp_path / "runs/third.json")
    assert "third.json: is not of the same run" in stepscope.run("show", "runs", status=1).stderr


def test_an_xla_trace_takes_steps_and_work_from_its_device_threads(show):
    def label(kind, thread, name):
        return {"ph": "M", "pid": 3, "tid": thread, "name": kind, "args": {"name": name}}

    events = []
    for step in range(2):
        for thread, name, start, duration in [
            (1, str(step), 0, 10),
            (2, "jit_step", 0, 9),
            (3, "while", 0, 8),
            (3, "dot", 0, 6),
        ]:
            events.append({"ph": "X", "pid": 3, "tid": thread, "name": name, "ts": 10 * step + start, "dur": duration})
    events += [label("thread_name", *thread) for thread in [(1, "Steps"), (2, "XLA Modules"), (3, "XLA Ops")]]
    shown = show(json.dumps({"traceEvents": [*events, label("process_name", 0, "/device:TPU:0"), {}]}))
    assert shown["steps"]["durations_s"] == pytest.approx([1e-5, 1e-5])
    assert [(kernel["name"], kernel["count"]) for kernel in shown["kernels"]] == [("dot", 2)]


def test_an_nsight_export_takes_steps_from_nvtx_and_leaves_its_environment(stepscope, tmp_path):
    process = 5 << 24
    with sqlite3.connect(tmp_path / "report.sqlite") as export:
        export.executescript(f"""
            CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
            INSERT INTO StringIds VALUES (1, 'gemm'), (2, 'cudaLaunchKernel_v7000'), (3, 'step 2');
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL
                (start, end, deviceId, streamId, correlationId, globalPid, demangledName);
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1500, 1600, 0, 7, 1, {process}, 1);
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
            INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (100, 110, {process + 9}, 1, 2);
            CREATE TABLE NVTX_EVENTS (start, end, text, textId, globalTid);
            INSERT INTO NVTX_EVENTS VALUES (0, 1000, 'step 1', NULL, {process + 9}),
                (1000, 3000, NULL, 3, {process + 9}),
                (50, 450, 'forward', NULL, {process + 9}), (5, NULL, 'a mark', NULL, {process + 9});
            CREATE TABLE TARGET_INFO_GPU (id, name, totalMemory, cuDevice);
            INSERT INTO TARGET_INFO_GPU VALUES (0, 'Idle card', 1, 1), (1, 'Working card', 1, 0);
            CREATE TABLE META_DATA_CAPTURE (name, value);
            INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ENVIRONMENT_VARIABLE', 'HF_TOKEN=hush-hush');
        """)
    stepscope.run("import", "report.sqlite", "-o", "run.stepscope")
    shown = stepscope.json("show", "run.stepscope")
    assert shown["steps"]["durations_s"] == pytest.approx([1e-6, 2e-6])
    assert shown["device_phases_s"]["forward"] == pytest.approx(5e-8)
    assert [device["name"] for device in shown["devices"]] == ["Working card"]
    assert b"hush-hush" not in (tmp_path / "run.stepscope").read_bytes()


def test_graphs_that_nsight_recorded_whole_are_busy_time(stepscope, tmp_path):
    with sqlite3.connect(tmp_path / "report.sqlite") as export:
        export.executescript("""
            CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
            CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, streamId, correlationId, globalPid);
            INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (0, 990, 0, 7, 1, 0), (1000, 2000, 0, 7, 2, 0);
        """)
    shown = stepscope.json("show", "report.sqlite")
    assert (shown["gpu"]["busy_s"], shown["gpu"]["span_s"]) == pytest.approx((1990e-9, 2000e-9))
    assert notes_of(shown)["whole_graphs"] == 2


def test_an_intel_trace_keeps_its_launches(stepscope, tmp_path):
    trace = Trace(deviceProperties=[{"id": 0, "name": "Intel Max 1550"}])
    trace.step(0, 0, 10)
    trace.mark(OPTIMIZER, 1, 2)
    trace.add("xpu_runtime", "urEnqueueKernelLaunch", 2, 0.01, correlation=5)
    trace.add("kernel", "add", 4, 3, device=0, correlation=5)
    shown = stepscope.json("show", trace.save(tmp_path / "trace.json"))
    assert seconds_in(shown["device_phases_s"]) == {"optimizer": 3}
    assert shown["settings"]["device"]["observed"].startswith("xpu")


def test_an_nsight_report_names_the_export_command(stepscope, tmp_path):
    (tmp_path / "my run.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report")
    assert "nsys export --type sqlite 'my run.nsys-rep'" in stepscope.run("import", "my run.nsys-rep", status=1).stderr


def test_an_export_of_several_ranks_imports_as_the_same_ranks(stepscope, tmp_path):
    for rank, device in [(0, 0), (1, 1), (5, 1)]:
        devices = [{"id": index, "name": "NVIDIA H100"} for index in range(2)]
        trace = Trace(process=rank, distributedInfo={"rank": rank, "world_size": 8}, deviceProperties=devices)
        for number in range(3):
            trace.step(number, 100 * number + rank, 100)
            trace.mark(DATA, 100 * number + rank, 10 + rank)
            trace.kernel(GEMM, 100 * number + 30, 20 + rank, launched=100 * number + 25, device=device)
        trace.save(tmp_path / f"ranks/{rank}.json")
    stepscope.run("import", "ranks", "-o", "first.stepscope")
    stepscope.run("export", "first.stepscope", "--format", "chrome", "-o", "export.json")
    stepscope.run("import", "export.json", "-o", "again.stepscope")
    first, again = (sqlite3.connect(tmp_path / f"{name}.stepscope") for name in ("first", "again"))
    assert again.execute("SELECT DISTINCT rank FROM steps").fetchall() == [(0,), (1,), (5,)]
    for table in ("steps", "step_gpu", "kernels", "kernel_totals", "gpu_activity", "devices", "settings"):
        assert again.execute(f"SELECT * FROM {table}").fetchall() == first.execute(f"SELECT * FROM {table}").fetchall()
