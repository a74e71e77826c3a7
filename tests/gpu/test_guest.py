"""A script that is recorded on a GPU behaves as it does alone."""

import pytest
from true_steps import assert_steps_are_true, record_loop


def test_functions_that_libraries_recognise_by_identity_stay_the_same(gpu):
    source = """
        import json, torch
        from torch.overrides import get_overridable_functions, resolve_name

        class Mask(torch.Tensor):
            kept = {torch.Tensor.to, torch.Tensor.cuda, torch.Tensor.detach}
            seen = set()

            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                cls.seen.add(resolve_name(function))
                with torch._C.DisableTorchFunctionSubclass():
                    result = function(*args, **kwargs or {})
                return result.as_subclass(cls) if function in cls.kept else result

        model = torch.nn.Linear(8, 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        kinds = []
        for _ in range(20):
            mask = torch.ones(4, 8).as_subclass(Mask)
            kinds += [type(mask.to("cuda")).__name__, type(mask.cuda()).__name__]
            model(torch.ones(4, 8).to("cuda")).mean().backward()
            optimizer.step()
        functions = [*vars(torch.Tensor).values(), torch.autograd.backward, torch.autograd.grad]
        functions += [function for group in get_overridable_functions().values() for function in group]
        files = {function.__code__.co_filename for function in functions if hasattr(function, "__code__")}
        print(json.dumps([kinds, sorted(map(str, Mask.seen)), sorted(files), sorted(vars(torch.Tensor))]))
        """
    recorded = gpu.record(source)
    assert recorded.stdout == gpu.python(source).stdout
    assert recorded.stdout.count('"Mask"') == 40
    assert recorded.shown["steps"]["count"] == 20


def test_a_capture_succeeds_wherever_it_falls_in_the_kernel_window(gpu):
    run = record_loop(
        gpu,
        """
        model, optimizer = layers(1024)
        inputs = rows(1 << 17, 1024)
        for index in range(24):
            if index < 12:
                step(model, optimizer, inputs)
                continue
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                update(model, optimizer, inputs)
            graph.replay()
            note_true_step()
        """,
    )
    assert run.shown["steps"]["count"] == 24
    assert run.shown["gpu"]["kernel_count"] > 0


def test_a_cpu_run_makes_no_context(gpu):
    run = record_loop(
        gpu,
        """
        assert torch.cuda.is_available()
        model = torch.nn.Linear(8, 8)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(20):
            update(model, optimizer, torch.ones(4, 8))
        """,
    )
    assert run.shown["steps"]["count"] == 20
    assert run.contexts == set()


def test_workers_fork_while_steps_are_queued(gpu):
    run = record_loop(
        gpu,
        """
        import gc
        model, optimizer = layers()
        inputs = rows()
        for _ in range(3):
            for _ in torch.utils.data.DataLoader(range(8), num_workers=1, worker_init_fn=lambda _: gc.collect()):
                step(model, optimizer, inputs)
        """,
    )
    assert_steps_are_true(run, 24)
    assert "CUDA" not in run.stderr


@pytest.fixture(scope="module")
def unusual_tools(gpu):
    """A scaler that overrides every method, a switched-off NVTX range, and an allocator without statistics."""
    return gpu.record(
        """
        import torch
        from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

        def no_statistics(*_):
            raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")

        torch._C._cuda_memoryStats = no_statistics
        torch.distributed.init_process_group("gloo", init_method="file://" + __file__ + ".group", rank=0, world_size=1)
        model = torch.nn.Linear(64, 64).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler = ShardedGradScaler()
        with torch.autograd.profiler.emit_nvtx(enabled=False):
            for _ in range(20):
                scaler.scale(model(torch.ones(64, 64, device="cuda")).mean()).backward()
                scaler.step(optimizer)
                scaler.update()
        """
    )


def test_a_sharded_scalers_loss_is_the_unscaled_one(unusual_tools):
    assert [loss for (loss,) in unusual_tools.query("SELECT loss FROM steps")] == [1] * 20


def test_a_disabled_profiler_leaves_the_window_alone(unusual_tools):
    assert unusual_tools.shown["gpu"]["kernel_count"] > 0


def test_an_allocator_without_statistics_leaves_memory_unmeasured(unusual_tools):
    assert unusual_tools.shown["steps"]["count"] == 20
    assert unusual_tools.shown["peak_memory_bytes"] is None
