"""The rules of CUDA, CUPTI and NVML that the simulator enforces, through their C interfaces."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import pytest

api = ctypes.CDLL(None)
NOT_INITIALISED, WRONG_HANDLE = 3, 400
UNSUPPORTED, INVALIDATED, MERGE, UNMATCHED, UNJOINED, ISOLATION, IMPLICIT, CAPTURED, WRONG_THREAD = range(900, 909)
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
BYTES = c_size_t(64)


def made(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle


def new_stream(blocking=False):
    return made(api.cudaStreamCreateWithFlags, int(not blocking))


def recorded(stream=None):
    event = made(api.cudaEventCreate)
    assert api.cudaEventRecord(event, stream) == 0
    return event


def capturing(mode=GLOBAL, blocking=False):
    stream = new_stream(blocking)
    assert api.cudaStreamBeginCapture(stream, mode) == 0
    return stream


def end(stream):
    graph = c_void_p()
    result = api.cudaStreamEndCapture(stream, byref(graph))
    assert (result == 0) == (graph.value is not None)
    return result


def elapsed(start, stop):
    return api.cudaEventElapsedTime(byref(ctypes.c_float()), start, stop)


def in_another_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


UNSAFE_CALLS = {
    "event query": lambda event, _: api.cudaEventQuery(event),
    "event wait": lambda event, _: api.cudaEventSynchronize(event),
    "elapsed time": lambda event, _: elapsed(event, event),
    "stream query": lambda *_: api.cudaStreamQuery(None),
    "stream wait": lambda *_: api.cudaStreamSynchronize(None),
    "blocking copy": lambda _, memory: api.cudaMemcpy(ctypes.create_string_buffer(64), memory, BYTES, 2),
    "allocation": lambda *_: api.cudaMalloc(byref(c_void_p()), BYTES),
    "pinned allocation": lambda *_: api.cudaHostAlloc(byref(c_void_p()), BYTES, 0),
    "release": lambda _, memory: api.cudaFree(memory),
}


@pytest.mark.parametrize("name", UNSAFE_CALLS)
def test_an_unsafe_call_depends_on_both_modes_and_the_thread(name):
    prohibited = {  # The capture's mode, the caller's mode, and whether the caller is another thread.
        (GLOBAL, GLOBAL, False),
        (GLOBAL, GLOBAL, True),
        (GLOBAL, THREAD_LOCAL, False),
        (THREAD_LOCAL, GLOBAL, False),
        (THREAD_LOCAL, THREAD_LOCAL, False),
    }
    for case in ((ours, theirs, other) for ours in range(3) for theirs in range(3) for other in (False, True)):
        operands = recorded(), made(api.cudaMalloc, BYTES)
        api.cudaDeviceSynchronize()

        def call(mode=case[1], operands=operands):
            swapped = ctypes.c_int(mode)
            api.cudaThreadExchangeStreamCaptureMode(byref(swapped))
            result = UNSAFE_CALLS[name](*operands)
            api.cudaThreadExchangeStreamCaptureMode(byref(swapped))
            return result

        stream = capturing(case[0])
        results = in_another_thread(call) if case[2] else call(), end(stream)
        assert results == ((UNSUPPORTED, INVALIDATED) if case in prohibited else (0, 0)), case


def test_what_is_being_captured_cannot_be_awaited_in_any_mode():
    for action, error in (
        (api.cudaStreamSynchronize, UNSUPPORTED),
        (api.cudaStreamQuery, UNSUPPORTED),
        (lambda _: in_another_thread(api.cudaDeviceSynchronize), UNSUPPORTED),
        (lambda stream: api.cudaEventQuery(recorded(stream)), CAPTURED),
        (lambda stream: api.cudaEventSynchronize(recorded(stream)), CAPTURED),
        (lambda stream: elapsed(recorded(stream), recorded(stream)), CAPTURED),
    ):
        stream, status = capturing(RELAXED), ctypes.c_int()
        assert action(stream) == error
        assert (api.cudaStreamIsCapturing(stream, byref(status)), status.value) == (0, 2)
        assert api.cudaMemsetAsync(made(api.cudaMalloc, BYTES), 0, BYTES, stream) == INVALIDATED
        assert end(stream) == INVALIDATED
        assert api.cudaStreamSynchronize(stream) == 0


def test_the_legacy_stream_is_unusable_while_a_blocking_stream_captures():
    memory = made(api.cudaMalloc, BYTES)
    assert api.cudaStreamBeginCapture(None, GLOBAL) == UNSUPPORTED
    for blocking, results in (False, (0, 0)), (True, (IMPLICIT, INVALIDATED)):
        stream = capturing(blocking=blocking)
        assert (api.cudaMemsetAsync(memory, 0, BYTES, None), end(stream)) == results


def test_dependencies_stay_within_one_capture():
    earlier, stream = recorded(), capturing()
    assert (api.cudaStreamWaitEvent(stream, earlier, 0), end(stream)) == (ISOLATION, INVALIDATED)
    first, second = capturing(), capturing()
    assert api.cudaStreamWaitEvent(first, recorded(second), 0) == MERGE
    assert (end(first), end(second)) == (INVALIDATED, INVALIDATED)


def test_a_capture_ends_where_it_began_with_its_forks_joined():
    memory, side = made(api.cudaMalloc, BYTES), new_stream()
    for joins in True, False:
        stream = capturing()
        api.cudaStreamWaitEvent(side, recorded(stream), 0)
        api.cudaMemsetAsync(memory, 0, BYTES, side)
        if joins:
            api.cudaStreamWaitEvent(stream, recorded(side), 0)
        assert end(stream) == (0 if joins else UNJOINED)
    stream = capturing()
    api.cudaStreamWaitEvent(side, recorded(stream), 0)
    assert end(side) == UNMATCHED
    assert in_another_thread(lambda: end(stream)) == WRONG_THREAD


@pytest.mark.simulated(count=2)
def test_an_event_belongs_to_its_device():
    first = recorded()
    api.cudaSetDevice(1)
    second = recorded()
    api.cudaEventSynchronize(second)
    assert (api.cudaEventRecord(first, None), elapsed(first, second)) == (WRONG_HANDLE, WRONG_HANDLE)
    assert (api.cudaStreamWaitEvent(None, first, 0), elapsed(second, second)) == (0, 0)


@pytest.mark.simulated(count=3, truth="truth.tsv")
def test_the_truth_shows_each_context_even_one_made_by_accident():
    def gpus_with_a_context():
        return [line.split("\t")[1] for line in Path("truth.tsv").read_text().splitlines() if "\tcontext\t" in line]

    api.cudaGetDeviceCount(byref(ctypes.c_int()))
    api.cudaSetDevice(2)
    assert gpus_with_a_context() == ["2"]
    in_another_thread(lambda: api.cudaStreamQuery(None))
    assert gpus_with_a_context() == ["2", "0"]


def test_cuda_is_unusable_in_a_forked_child():
    stream, event = new_stream(), recorded()
    if os.fork() == 0:
        results = api.cudaEventQuery(event), api.cudaEventRecord(event, stream), api.cudaDeviceSynchronize()
        os._exit(results != (NOT_INITIALISED,) * 3)
    assert os.wait()[1] == 0
    assert api.cudaDeviceSynchronize() == 0


def test_cupti_has_one_subscriber():
    callback = ctypes.CFUNCTYPE(None)(lambda: None)
    first = made(api.cuptiSubscribe, callback, None)
    assert api.cuptiSubscribe(byref(c_void_p()), callback, None) == 39
    api.cuptiUnsubscribe(first)
    made(api.cuptiSubscribe, callback, None)


def launch_product(side):
    """One kernel, which takes 1.1 ms for a side of 2,000 and 47 s for one of 70,000."""
    assert api.cublasSgemm_v2(made(api.cublasCreate_v2), 0, 0, side, side, side, *[None] * 8) == 0


@pytest.mark.simulated(cupti_start_s=0)
def test_cupti_misses_earlier_launches_and_has_no_times_for_unfinished_work():
    buffer, durations = (c_uint64 * 1000)(), []

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(c_void_p), ctypes.POINTER(c_size_t), c_void_p)
    def lend(data, size, _):
        data[0], size[0] = ctypes.addressof(buffer), ctypes.sizeof(buffer)

    @ctypes.CFUNCTYPE(None, c_void_p, c_uint, c_void_p, c_size_t, c_size_t)
    def take(_context, _stream, _data, _size, filled):
        record = ctypes.POINTER(c_uint64)()
        while api.cuptiActivityGetNextRecord(buffer, c_size_t(filled), byref(record)) == 0:
            durations.append(round((record[3] - record[2]) / 1e6, 1) if record[3] else None)

    launch_product(10_000)
    api.cuptiActivityRegisterCallbacks(lend, take)
    api.cuptiActivityEnable(10)
    launch_product(2000)
    api.cudaDeviceSynchronize()
    launch_product(70_000)
    api.cuptiActivityFlushAll(0)
    assert durations == []
    api.cuptiActivityFlushAll(1)
    assert durations == [1.1, None]


class ProcessSample(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("time", c_uint64), ("percent", c_uint), ("others", c_uint * 3))


def test_nvml_tells_which_process_loads_the_gpu():
    if (busy := os.fork()) == 0:
        launch_product(70_000)
        time.sleep(30)
        os._exit(0)
    api.cudaSetDevice(0)
    gpu, rates, count = c_void_p(), (c_uint * 2)(), c_uint(4)
    api.nvmlDeviceGetHandleByIndex_v2(0, byref(gpu))
    while rates[0] < 100:
        time.sleep(0.05)
        api.nvmlDeviceGetUtilizationRates(gpu, rates)
    api.nvmlDeviceGetComputeRunningProcesses_v3(gpu, byref(count), (c_uint64 * 12)())
    assert count.value == 2
    samples = (ProcessSample * 2)()
    assert api.nvmlDeviceGetProcessUtilization(gpu, samples, byref(count), c_uint64(0)) == 0
    assert (count.value, samples[0].pid, samples[0].percent) == (1, busy, 100)
    assert api.nvmlDeviceGetProcessUtilization(gpu, samples, byref(count), c_uint64(samples[0].time + 10**8)) == 6
    os.kill(busy, 9)
