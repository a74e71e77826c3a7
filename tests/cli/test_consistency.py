"""One fact has one figure, and no two statements contradict each other: over every saved run and every pair."""

import itertools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from constructed import RECORDINGS, needs_recordings, warnings_of

TESTS = Path(__file__).resolve().parents[1]
OWN = sorted([*TESTS.glob("causes/runs/*.zip"), *TESTS.glob("fixtures/v*/*.zip")])
PUBLIC = sorted(path for path in RECORDINGS.glob("*/*") if path.parent.name not in ("configs", "licenses"))
RATIO_UNDER_ONE = re.compile(r"\b0\.\d+x")
PHASE_OF_FINDING = {"input_bound": "data", "checkpoint_stall": "checkpoint", "recompilation": "compile"}


class SavedRuns:
    def __init__(self, program, folder, sources):
        self.program = program
        self.folder = folder
        self.files = [folder / f"{number}.stepscope" for number in range(len(sources))]
        for source, file in zip(sources, self.files):
            self.text("import", source, "-o", file)
        self.shown = [json.loads(self.text("show", file, "--json")) for file in self.files]
        self.rows = [json.loads(self.text("compare", file, *self.files, "--json"))["runs"] for file in self.files]

    def text(self, *arguments):
        variables = {"STEPSCOPE_LIBRARY": str(self.folder / "library"), "HOME": str(self.folder)}
        return subprocess.run(
            [self.program, *arguments], env=variables, capture_output=True, check=True
        ).stdout.decode()

    def pairs(self):
        """The baseline, the run, their comparison and the reverse one."""
        for first, other in itertools.product(range(len(self.files)), repeat=2):
            yield self.shown[first], self.shown[other], self.rows[first][other], self.rows[other][first]


@pytest.fixture(scope="module", params=["own", pytest.param("public", marks=[needs_recordings, pytest.mark.full])])
def saved(request, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    yield SavedRuns(program, folder, OWN if request.param == "own" else PUBLIC)
    shutil.rmtree(folder)


def ids_of(run):
    return [finding["id"] for finding in run["findings"]]


def test_a_verdict_agrees_with_the_findings_and_the_expected_speed(saved):
    for run in saved.shown:
        lead, verdict, expected = run["verdict_lead"], run["verdict"], run["expected"] or {"pace": None, "verdict": ""}
        assert ("holds it back" in verdict) == (lead == "healthy"), run["name"]
        assert (lead == "failure") == (run["status"] == "failed"), run["name"]
        if lead in ("healthy", "no_single_cause"):
            assert not warnings_of(run), run["name"]
            assert expected["pace"] != "slower", run["name"]
        if lead == "healthy":
            assert "idle time" not in verdict, run["name"]
        if lead == "finding":
            assert verdict.startswith(run["findings"][0]["summary"]), run["name"]
        if "nothing is broken" in expected["verdict"]:
            assert set(warnings_of(run)) <= {"slow_precision"}, run["name"]


def test_findings_are_in_their_stated_order_and_within_the_step(saved):
    for run in saved.shown:
        order = [
            (each["id"] != "setting_not_applied", each["severity"] == "hint", -sum(each["saving_s_per_step"]))
            for each in run["findings"]
        ]
        assert order == sorted(order), run["name"]
        assert not set(ids_of(run)) & {rule["id"] for rule in run["not_judged"]}, run["name"]
        for finding in run["findings"]:
            low, high = finding["saving_s_per_step"]
            assert 0 <= low <= high <= max(run["steps"]["durations_s"] or [run["steps"]["mean_s"] or 0]), run["name"]
            assert finding["explained_by"] in (None, *warnings_of(run)), run["name"]
            assert PHASE_OF_FINDING.get(finding["id"]) not in run["unmeasured_phases"] or not run["phases_s"]


def test_figures_that_follow_from_each_other_agree(saved):
    for run in saved.shown:
        mean, batch = run["steps"]["mean_s"], run["settings"]["batch_size"]["observed"]
        if run["phases_s"]:
            assert sum(run["phases_s"].values()) == pytest.approx(mean), run["name"]
            assert run["per_rank"][0]["mean_s"] == pytest.approx(mean), run["name"]
            if batch and run["phases_s"]["forward"]:
                assert run["throughput"]["samples_per_s"] * mean > 0.99 * batch, run["name"]
        if run["expected"]:
            assert run["expected"]["share_of_peak"] == pytest.approx(run["expected"]["floor_s"] / mean), run["name"]


def test_the_text_gives_the_figures_of_the_json(saved):
    for file, run in zip(saved.files, saved.shown):
        text = saved.text("show", file)
        assert run["verdict"] in " ".join(text.split()), run["name"]
        has_memory = bool(run["peak_memory_bytes"] or run["sampled_peak_memory_bytes"])
        assert has_memory != bool(re.search(r"Memory +not measured", text)), run["name"]
        for finding in run["findings"]:
            if alone := re.search(r"run alone for (.+?) a step on rank (\d+)", finding["evidence"]):
                assert re.search(rf"^ +{alone[2]} .* {alone[1]}$", text, re.MULTILINE), run["name"]


def test_a_comparison_is_the_mirror_of_its_reverse(saved):
    for baseline, run, forth, back in saved.pairs():
        names = (baseline["name"], run["name"])
        assert forth["not_comparable_because"] == back["not_comparable_because"], names
        assert (forth["basis"], forth["changed_phases"]) == (back["basis"], back["changed_phases"]), names
        if forth["speedup"]:
            low, high = forth["speedup_ci95"]
            assert forth["speedup"] * back["speedup"] == pytest.approx(1), names
            assert back["speedup_ci95"] == pytest.approx([1 / high, 1 / low]), names
            assert forth["verdict"] == ("faster" if low > 1 else "slower" if high < 1 else "no_clear_difference"), names


def test_a_comparison_agrees_with_its_runs(saved):
    for baseline, run, pair, _ in saved.pairs():
        names = (baseline["name"], run["name"])
        assert not RATIO_UNDER_ONE.search(pair["summary"]), names
        assert pair["comparable"] == (pair["not_comparable_because"] is None), names
        if not pair["comparable"]:
            assert pair["parts"] == [], names
            assert re.match(r"[^;]*?(not comparable|cannot be compared)", pair["summary"]), names
        if pair["speedup"]:
            parts = sum(part["seconds"] for part in pair["parts"])
            assert parts + pair["unexplained_s"] == pytest.approx(pair["gap_s"], abs=1e-9), names
        for phase, delta in (pair["phase_delta_s"] or {}).items():
            before, after = baseline["phases_s"][phase], run["phases_s"][phase]
            unmatched = phase in baseline["unmeasured_phases"] + run["unmeasured_phases"] and before != after
            assert delta == (None if unmatched else pytest.approx(after - before)), (names, phase)
        if "the GPU became the limit" in pair["summary"]:
            assert "launch_bound" not in ids_of(run), names
        if "machine was busy" in pair["summary"]:
            assert "busy_machine" in ids_of(baseline) + ids_of(run), names
