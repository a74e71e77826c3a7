"""Each cause ranks first for its slow script, and is no warning for the repaired twin."""

import re
import zipfile

import pytest
from cause_cases import CASES, HEALTHY, ON_XLA, SAVED_RUNS, XLA_PYTHON, applies_here

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.slow.name)


def warnings_of(run):
    return [finding["id"] for finding in run["findings"] if finding["severity"] != "hint"]


def check_diagnosis(case, slow, repaired):
    assert warnings_of(slow)[:1] == [case.cause], slow["findings"]
    assert case.cause not in warnings_of(repaired), repaired["findings"]


@each_case
def test_saved_runs(analyst, case):
    slow, repaired = analyst.show(case.slow.saved_run), analyst.show(case.repaired.saved_run)
    check_diagnosis(case, slow, repaired)
    assert warnings_of(repaired) == []


@pytest.mark.full
@each_case
def test_fresh_runs(analyst, case):
    if not applies_here(case):
        pytest.skip("this machine cannot show the cause")
    check_diagnosis(case, analyst.record_and_show(case.slow), analyst.record_and_show(case.repaired))


@pytest.mark.other_environment
def test_fresh_runs_on_xla(analyst):
    if not XLA_PYTHON.exists():
        pytest.skip("tests/python/test_other_environments.py installs torch-xla")
    check_diagnosis(ON_XLA, analyst.record_and_show(ON_XLA.slow), analyst.record_and_show(ON_XLA.repaired))


def test_a_healthy_run_has_no_findings(analyst):
    assert analyst.show(HEALTHY.saved_run)["findings"] == []


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("slow_storage", r"slow_storage.py:14 in RemoteSentences.__getitem__"),
        ("tokenizing_in_the_loop", r"tokenizing_in_the_loop.py:9"),
        ("batches_by_hand", r"batches_by_hand.py:11 in get_batch"),
        ("frequent_saves", r"frequent_saves.py:10"),
        ("frequent_evaluation", r"frequent_evaluation.py:10"),
        ("collecting_garbage", r"collecting_garbage.py:10"),
        ("logging_weights", r"logging_weights.py:9 in log_quantiles"),
        ("anomaly_detection", r"anomaly_detection.py:6"),
    ],
)
def test_the_evidence_names_the_users_line(analyst, name, place):
    assert re.search(place, analyst.show(SAVED_RUNS / f"{name}.zip")["findings"][0]["evidence"])


@pytest.mark.parametrize(
    ("name", "changes", "risk"),
    [
        ("slow_storage", {"loader_workers": 2, "persistent_workers": True}, "data_order"),
        ("restarting_workers", {"persistent_workers": True}, "data_order"),
        ("padding_to_the_limit", {"padding": "longest"}, "none"),
        ("with_trainer", {"padding": "bucket"}, "data_order"),
        ("changing_shapes", {"padding": "max"}, "none"),
        ("frequent_saves", {"save_every": 10 * 44 // 14}, "none"),
        ("needless_recomputation", {"grad_checkpointing": False}, "memory"),
        ("anomaly_detection", {"anomaly_detection": False}, "none"),
        ("too_many_threads", {"threads": 2}, "none"),
        ("emulated_bf16", {"precision": "fp32"}, "numerics"),
        ("logging_weights", {}, "none"),
    ],
)
def test_a_fix_names_its_changes_and_risk(analyst, name, changes, risk):
    finding = analyst.show(SAVED_RUNS / f"{name}.zip")["findings"][0]
    assert (finding["changes"], finding["risk"]) == (changes, risk)
    assert finding["changes_results"] == (risk in ("numerics", "data_order"))


def test_saved_runs_hold_no_paths():
    archives = [zipfile.ZipFile(path) for path in SAVED_RUNS.glob("*.zip")]
    assert len(archives) > len(CASES)
    for archive in archives:
        for name in archive.namelist():
            assert not re.search(r"""["' ]/\w""", archive.read(name).decode()), (archive.filename, name)
