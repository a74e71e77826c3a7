"""A cause on one rank of eight is found, and the rank is named. The others wait for it in the backward pass."""

import pytest
from constructed import A100, GIB, Journal, finding_of, warnings_of

STEP = {"data": 1, "forward": 30, "backward": 64, "optimizer": 5}
WAITING = {**STEP, "backward": 114}


@pytest.fixture
def show(stepscope, tmp_path):
    """`fill(journal, rank, is_odd)` adds a rank's steps and samples. Ranks 4 to 7 are on a second machine."""

    def run(fill, odd=(5,), on_gpu=True, hosts="aaaabbbb"):
        for rank in range(8):
            settings = {"device": f"cuda:{rank % 4}", "precision": "bf16"} if on_gpu else {"threads": 1}
            journal = Journal(tmp_path / "job", rank, hosts[rank], world_size=8, **settings)
            if on_gpu:
                identity = {"kind": "cuda", "name": A100, "index": rank % 4, "uuid": f"GPU-{rank}"}
                journal.write("device", **identity, memory_bytes=40 * GIB, used=True)
            fill(journal, rank, rank in odd)
            journal.save()
        return stepscope.json("show", tmp_path / "job")

    return run


def check(shown, cause, ranks, words):
    finding = finding_of(shown, cause)
    assert (finding["severity"] != "hint", finding["ranks"]) == (True, ranks), shown["findings"]
    assert finding["summary"].startswith(f"On {words}, ")
    assert finding["summary"] in shown["verdict"]


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize(("odd", "words"), [([5], "rank 5"), ([0], "rank 0"), ([4, 5, 6, 7], "ranks 4 to 7")])
def test_a_slow_loader(show, on_gpu, odd, words):
    shown = show(
        lambda journal, _, is_odd: journal.repeat(20, {**STEP, "data": 51} if is_odd else WAITING), odd, on_gpu
    )
    finding = finding_of(shown, "input_bound")
    assert (finding["ranks"], "loader_workers" in finding["changes"]) == (odd, True)
    assert finding["summary"].startswith(f"On {words}, steps wait for data")
    assert set(warnings_of(shown)) == {"input_bound", "straggler_rank"}


def test_a_cause_that_all_ranks_have_names_none(show):
    shown = show(lambda journal, rank, _: journal.repeat(20, {**STEP, "data": 50 + rank, "backward": 70 - rank}))
    assert (warnings_of(shown), shown["findings"][0]["ranks"]) == (["input_bound"], [])


@pytest.mark.parametrize("waiting_in", ["backward", "other"])
@pytest.mark.parametrize(("phase", "cause"), [("checkpoint", "checkpoint_stall"), ("eval", "eval_stall")])
def test_a_stall(show, phase, cause, waiting_in):
    def fill(journal, _, is_odd):
        late = phase if is_odd else waiting_in
        for _ in range(6):
            journal.repeat(4, STEP).step({**STEP, late: STEP.get(late, 0) + 200})

    shown = show(fill, on_gpu=False)
    check(shown, cause, [5], "rank 5")
    assert warnings_of(shown) == [cause]


def test_work_between_the_phases(show):
    shown = show(lambda journal, _, is_odd: journal.repeat(20, {**STEP, "other": 50} if is_odd else WAITING))
    check(shown, "housekeeping", [5], "rank 5")


@pytest.mark.parametrize("hosts", ["aaaaabaa", "aaaaaaaa"], ids=["its own machine", "one machine"])
def test_a_busy_host(show, hosts):
    def fill(journal, rank, is_odd):
        journal.repeat(20, scaled_forward if is_odd else WAITING).facts(core_wait_share=0.5 if is_odd else 0)
        if rank == 0 or hosts[rank] == "b":
            is_loaded = is_odd or "b" not in hosts
            journal.facts(usable_cores=8)
            for moment in range(0, 3000, 200):
                load = {"run_cores": hosts.count(hosts[rank]) / 2, "other_cores": 7.5 if is_loaded else 0}
                journal.write("cpu_sample", time=journal.time(moment), **load)

    scaled_forward = {**STEP, "forward": 80}
    shown = show(fill, on_gpu=False, hosts=hosts)
    check(shown, "busy_machine", [5], "rank 5")
    assert warnings_of(shown) == ["busy_machine"]


def test_a_card_that_is_throttled_from_the_start(show):
    def fill(journal, rank, is_odd):
        sample = {"utilisation_percent": 99, "sm_clock_mhz": 900 if is_odd else 1410, "throttle_reasons": 0x40 * is_odd}
        journal.repeat(20, STEP).sample_gpu(lambda _: sample, gpu=rank)

    shown = show(fill)
    check(shown, "throttling", [5], "rank 5")
    assert finding_of(shown, "throttling")["saving_s_per_step"][1] == pytest.approx(0.099 * (1 - 900 / 1410), rel=0.05)


def test_a_full_card(show):
    shown = show(lambda journal, _, is_odd: journal.repeat(20, STEP, memory_bytes=int((39.8 if is_odd else 20) * GIB)))
    check(shown, "memory_pressure", [5], "rank 5")


def test_a_full_machine(show):
    def fill(journal, rank, _):
        journal.repeat(20, STEP).facts(memory_bytes=100 * GIB)
        for moment in range(0, 2000, 200):
            journal.write("cpu_sample", time=journal.time(moment), available_memory_bytes=GIB * (50 if rank < 4 else 1))

    check(show(fill), "memory_pressure", [4, 5, 6, 7], "ranks 4 to 7")
