"""Import speed, run-file size, memory on a huge trace, and viewing a long run."""

import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
from constructed import GEMM, RECORDINGS, Journal, Trace

PROGRAM = Path(os.environ.get("STEPSCOPE_BUILD_DIR", "build")).resolve() / "bin/stepscope"
TRACE = RECORDINGS / "kineto/resnet50_v100_workers0.json.gz"
# Timed inside the process, so that Python's start and the imports do not count against the peer.
PEER = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
TraceAnalysis(trace_files={0: sys.argv[2]}, trace_dir=sys.argv[1]).get_gpu_kernel_breakdown(visualize=False)
print(time.perf_counter() - start)
"""


def report(work, ours, peer, target, met):
    print(json.dumps({"work": work, "stepscope": ours, "peer": peer, "target": target, "met": met}), flush=True)


def measure(*arguments):
    """Wall seconds and peak megabytes. `time` forks from a small process, unlike this one."""
    start = time.perf_counter()
    command = ["/usr/bin/time", "-f", "%M", PROGRAM, *arguments]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def against_peer():
    ours, theirs = [], []
    environment = {**os.environ, "PYTHONPATH": os.environ.get("STEPSCOPE_PEERS", "")}
    for _ in range(5):
        ours.append(measure("show", TRACE, "--json")[0])
        command = [sys.executable, "-c", PEER, TRACE.parent, TRACE.name]
        theirs.append(float(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL).split()[-1]))
    mine, peer = statistics.median(ours), statistics.median(theirs)
    figure = f"{mine:.3f} s, {peer / mine:.1f}x faster"
    report(
        "35 MB gzipped trace to kernel breakdown",
        figure,
        f"Holistic Trace Analysis {peer:.2f} s",
        "10x",
        peer > 10 * mine,
    )


def file_size(folder):
    measure("import", TRACE, "-o", folder / "size.stepscope")
    size, original = (folder / "size.stepscope").stat().st_size, len(gzip.decompress(TRACE.read_bytes()))
    figure = f"{size / 1e3:.0f} kB, {original / size:.0f}x smaller"
    report("Run file of that trace", figure, f"JSON {original / 1e6:.1f} MB", "50x", original > 50 * size)


def write_long_trace(path, size):
    """Steps of 1,000 operators, each with its launch and kernel, in events as long as PyTorch's."""
    host = '{"ph":"X","cat":"%s","name":"%s","pid":1,"tid":1,"ts":%d.125,"dur":%d.5,"args":{"External id":%d,%s}},\n'
    kernel = (
        '{"ph":"X","cat":"kernel","name":"void at::native::elementwise_kernel<128, 4, Functor%d<float>>(int)","pid":0,'
        '"tid":7,"ts":%d.250,"dur":%d.75,"args":{"device":0,"context":1,"stream":7,"correlation":%d,'
        '"registers per thread":32,"shared memory":0,"blocks per SM":1.5,"grid":[128,1,1],"block":[256,1,1]}},\n'
    )
    shapes = '"Record function id":0,"Input type":["float","float"],"Input Dims":[[32,128,768],[768,%d]]'
    with path.open("w") as file:
        file.write('{"schemaVersion":1,"traceEvents":[\n')
        count = 0
        while file.tell() < size:
            events = [host % ("user_annotation", f"ProfilerStep#{count // 1000}", 40 * count, 39999, 0, '"Ev Idx":0')]
            for number in range(count + 1, count + 1001):
                at = 40 * number - 39
                events.append(host % ("cpu_op", f"aten::op{number % 50}", at, 20, number, shapes % (number % 9)))
                events.append(host % ("cuda_runtime", "cudaLaunchKernel", at + 5, 5, number, f'"correlation":{number}'))
                events.append(kernel % (number % 80, at + 15, 5 + number * 7919 % 30, number))
            file.write("".join(events))
            count += 1000
        file.write("{}]}")


def huge_trace(folder):
    traces = {folder / "small.json": 200e6, folder / "large.json": 2e9}
    for trace, size in traces.items():
        write_long_trace(trace, size)
    os.sync()  # Or the kernel would write them out during the first import.
    rounds = [[measure("import", trace, "-o", f"{trace}.{turn}") for trace in traces] for turn in range(3)]
    small, large = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds))
    memory = max(megabytes for _, (_, megabytes) in rounds)
    report("2 GB trace: memory", f"{memory:.0f} MB", "", "1 GB", memory < 1000)
    report(
        "2 GB trace: time",
        f"{large:.1f} s, {large / small:.1f}x",
        f"200 MB in {small:.2f} s",
        "12x",
        large < 12 * small,
    )


def long_run(folder):
    journal = Journal(folder / "journal")
    for index in range(100_000):
        phases = {"data": 1 + index % 7 / 9, "forward": 9.1, "backward": 18.3, "optimizer": 2.7}
        journal.step(
            phases, samples=8, tokens=700 + index % 99, padded_tokens=1024, loss=1 / (1 + index), shape="8x128"
        )
    run = folder / "long.stepscope"
    measure("import", journal.save(), "-o", run)
    other = shutil.copy(run, folder / "other.stepscope")
    for command in (["show", run], ["compare", run, other]):
        seconds = statistics.median(measure(*command, "--json")[0] for _ in range(5))
        report(f"{command[0]} --json on 100,000 steps", f"{seconds:.3f} s", "", "0.3 s", seconds < 0.3)


def write_traces(folder, count, as_ranks):
    for number in range(count):
        start = 0 if as_ranks else 200 * number
        trace = Trace(distributedInfo={"rank": number if as_ranks else 0})
        trace.step(start, start, 100)
        for offset in range(50):
            trace.kernel(GEMM, start + 2 * offset + 1, 1, launched=start + 2 * offset)
        trace.save(folder / f"{number:05}.json")


def write_gpu_log(path, gpus):
    rows = (f"{1_800_000_000 + tick}, {gpu}, {97 * (tick % 9 > 1)} %\n" for tick in range(200) for gpu in range(gpus))
    path.write_text("timestamp, index, utilization.gpu [%]\n" + "".join(rows))


def many_parts(folder):
    writers = {
        "ranks' traces": lambda path, count: write_traces(path, count, as_ranks=True),
        "traces of one process": lambda path, count: write_traces(path, count, as_ranks=False),
        "GPUs in a log": write_gpu_log,
    }
    for number, (parts, write) in enumerate(writers.items()):
        seconds = []
        for count in (200, 2000):
            path = folder / f"parts-{number}-{count}"
            write(path, count)
            seconds.append(statistics.median(measure("show", path, "--json")[0] for _ in range(3)))
        few, many = seconds
        report(f"2,000 {parts}", f"{many:.2f} s, {many / few:.1f}x", f"200 in {few:.3f} s", "15x", many < 15 * few)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if TRACE.exists():
            against_peer()
            file_size(Path(scratch))
        else:
            print(f"Skipped the rows that need {TRACE.name}; set STEPSCOPE_RECORDINGS.", file=sys.stderr)
        huge_trace(Path(scratch))
        long_run(Path(scratch))
        many_parts(Path(scratch))
