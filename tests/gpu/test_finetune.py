"""The built-in fine-tune with --device cuda."""

import itertools
import json
import statistics

import pytest
from gpu_support import busy_seconds
from step_costs import step_costs

FAMILIES = ["distilbert", "bert", "gpt2", "t5", "llama"]
PRECISIONS = ["fp32", "tf32", "fp16", "bf16"]
ENGINES = ["libtorch", "trainer", "loop"]
KERNELS = ["window", "cupti", "cupti-all", "off"]
STEPS = 14
SMALL = {"vocab_size": 2048, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}


def small_model(gpu, family):
    """Heads have the size of real models' heads, since that decides which attention kernel runs."""
    path = gpu.folder / f"{family}.json"
    path.write_text(json.dumps({"model_type": family, **SMALL, "intermediate_size": 512, "d_ff": 512}))
    return path


def combinations():
    """Every family in every precision on each engine, with the capture modes in turn. The quick ones hold each once."""
    quick = {
        *zip(itertools.repeat("libtorch"), FAMILIES, itertools.cycle(PRECISIONS)),
        ("trainer", "bert", "fp16"),
        ("loop", "gpt2", "bf16"),
    }
    for engine, family, precision in itertools.product(ENGINES, FAMILIES, PRECISIONS):
        kernels = KERNELS[(ENGINES.index(engine) + FAMILIES.index(family) + 2 * PRECISIONS.index(precision)) % 4]
        marks = () if (engine, family, precision) in quick else pytest.mark.full
        yield pytest.param(engine, family, precision, kernels, marks=marks)


def kernels_by_step(run):
    return dict(
        run.query(
            "SELECT step, sum(count) FROM kernel_totals JOIN kernels ON kernels.id = kernel_id"
            " WHERE step IS NOT NULL AND category NOT IN ('memcpy', 'memset') GROUP BY step"
        )
    )


def true_updates(run):
    """The work of each step after the first. A step ends with the optimizer's last multi-tensor kernel."""
    work = sorted(run.truth, key=lambda item: item.submitted)
    updates = [index for index, item in enumerate(work) if "multi_tensor" in item.name]
    ends = updates[len(updates) // STEPS - 1 :: len(updates) // STEPS]
    assert len(ends) == STEPS
    return [work[first + 1 : last + 1] for first, last in zip(ends, ends[1:])]


@pytest.mark.parametrize(("engine", "family", "precision", "kernels"), list(combinations()))
def test_it_trains_on_the_gpu(gpu, engine, family, precision, kernels):
    run = gpu.finetune(
        *("--model", small_model(gpu, family), "--device", "cuda", "--steps", STEPS),
        *("--engine", engine, "--precision", precision, "--kernels", kernels),
    )
    observed = {key: setting["observed"] for key, setting in run.shown["settings"].items()}
    assert [observed[key] for key in ("device", "precision", "pin_memory")] == ["cuda:0", precision, True]
    assert observed["fused_optimizer"]
    assert "setting_not_applied" not in run.findings
    assert run.query("SELECT count(loss) FROM steps")[0][0] == STEPS
    products = {kernel["precision"] for kernel in run.shown["kernels"] if kernel["category"] == "gemm"}
    assert products == (set() if kernels == "off" else {precision})

    counted = kernels_by_step(run)
    assert len(counted) in {"off": [0], "window": [2, 3]}.get(kernels, [STEPS])
    true_counts = [sum(item.kind == "kernel" for item in step) for step in true_updates(run)]
    assert {count for step, count in counted.items() if step > 1} <= set(true_counts)


@pytest.mark.parametrize("kernels", KERNELS)
def test_its_figures_agree_with_the_truth(gpu, kernels):
    flags = "--model", small_model(gpu, "gpt2"), "--batch", 64, "--seq-len", 1024, "--steps", STEPS
    run = gpu.finetune(*flags, "--device", "cuda:1", "--kernels", kernels, count=2)
    assert run.contexts == {1}
    work = true_updates(run)
    clean = [step for (step,) in run.query("SELECT step FROM steps WHERE role = 'clean'")]
    lengths = [(work[step - 1][-1].end - work[step - 2][-1].end) / 1e9 for step in clean]
    assert run.shown["steps"]["mean_s"] == pytest.approx(statistics.mean(lengths), rel=0.02)
    if kernels != "off":
        assert run.shown["gpu"]["busy_s_per_step"] == pytest.approx(busy_seconds(work[-1]), rel=0.02)


@pytest.mark.parametrize(
    ("family", "precision"),
    [
        pytest.param(*case, marks=() if case == ("bert", "bf16") else pytest.mark.full)
        for case in itertools.product(FAMILIES, ["fp32", "fp16", "bf16"])
    ],
)
def test_a_step_never_waits_and_launches_no_more_than_trainers(gpu, family, precision):
    flags = "--model", small_model(gpu, family), "--precision", precision
    ours, trainers = (step_costs(gpu, engine, *flags) for engine in ("libtorch", "trainer"))
    assert ours.waits == 0
    assert ours.launches <= trainers.launches


@pytest.mark.parametrize("engine", ["libtorch", pytest.param("loop", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("hardware", "cause"),
    [
        ({"capability": "7.0"}, "has compute capability 7.0, and this PyTorch needs 7.5 or more"),
        ({"driver": "535.104.05"}, "the NVIDIA driver is too old: it runs CUDA up to 12.2"),
    ],
    ids=["card", "driver"],
)
def test_old_hardware_is_named(gpu, engine, hardware, cause):
    flags = "--model", "distilbert-tiny", "--steps", 2, "--engine", engine, "--kernels", "off"
    assert cause in gpu.finetune(*flags, "--device", "cuda", status=1, **hardware).stderr
    fallen_back = gpu.finetune(*flags, **hardware).shown
    assert fallen_back["settings"]["device"]["observed"] == "cpu"
    assert any(cause in note["text"] for note in fallen_back["notes"])


def test_bf16_on_a_card_without_it_is_refused(gpu):
    run = gpu.finetune("--model", "distilbert-tiny", "--precision", "bf16", card="t4", status=1)
    assert "Ampere" in run.stderr


def test_a_mig_instance_is_one_device_with_its_own_samples(gpu):
    run = gpu.finetune("--model", "distilbert-tiny", "--steps", 200, "--kernels", "off", mig=1)
    devices = run.query("SELECT id, uuid, used FROM devices WHERE kind != 'cpu'")
    assert [(device["uuid"][:3], device["used"]) for device in devices] == [("MIG", 1), ("MIG", 0)]
    assert run.query("SELECT count(*) FROM gpu_samples WHERE device_id = ?", devices[0]["id"])[0][0] > 0


def test_a_batch_that_does_not_fit_fails_by_name(gpu):
    run = gpu.finetune("--model", small_model(gpu, "gpt2"), "--batch", 512, "--seq-len", 1024, memory_gib=2, status=1)
    assert run.shown["status"] == "failed"
    assert "out of memory" in run.shown["status_message"].lower()
