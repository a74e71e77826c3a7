"""A trial's writes never reach the user's files."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[2] / "core/python/stepscope"
NOBODY = 65534
# It writes through other programs too, as a library's native code would.
VANDAL = """
    echo new > created; echo more >> kept; : > emptied; rm deleted; mv moved renamed; mkdir made
    rm -r checkpoints; mkdir checkpoints; echo second > checkpoints/last; echo outside > "$1/elsewhere"
    cat created checkpoints/last > "$STEPSCOPE_JOURNAL_DIR/seen"; echo $WANDB_MODE > "$STEPSCOPE_JOURNAL_DIR/tracker"
"""
LAUNCHER = """
import sys
from stepscope.trial import containment

def forbidden(*_):
    raise OSError("forbidden on this system")

for name in sys.argv.pop(1).split():
    setattr(containment, name, forbidden)
containment.main()
"""


@pytest.fixture
def home():
    """Unlike pytest's own folders, open to other users."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(PACKAGE, folder / "stepscope")
        for each in ("my project/checkpoints", "journals", "other"):
            (folder / each).mkdir(parents=True)
        for each in ("kept", "emptied", "deleted", "moved", "checkpoints/last"):
            (folder / "my project" / each).write_text("first")
        yield folder


def contents(home):
    paths = [*(home / "my project").rglob("*"), *(home / "other").rglob("*")]
    return {path: (path.is_file() and path.read_text(), path.stat().st_mtime_ns) for path in paths}


def run_trial(home, forbidden="", user=None, script=VANDAL, **options):
    """Returns its exit status and its facts."""
    trial = {"cache": "", "timeout_s": 60, "may_be_uncontained": False, **options}
    variables = {"STEPSCOPE_TRIAL": json.dumps(trial), "STEPSCOPE_JOURNAL_DIR": home / "journals", "PYTHONPATH": home}
    python = sys.executable if user is None else "/usr/bin/python3"
    command = [python, "-c", LAUNCHER, forbidden, "trial", "sh", "-c", script, "sh", home / "other"]
    variables["PATH"] = os.defpath
    status = subprocess.run(command, cwd=home / "my project", env=variables, user=user, group=user).returncode
    (journal,) = (home / "journals").glob("*.journal")
    records = map(json.loads, journal.read_text().splitlines())
    return status, {record["key"]: record["value"] for record in records if record["type"] == "fact"}


@pytest.mark.parametrize("user", [None, NOBODY], ids=["as this user", "without root"])
def test_a_trial_sees_its_own_writes_and_leaves_none(home, user):
    if user is not None:
        if os.getuid() != 0:
            pytest.skip("the other case already runs without root")
        subprocess.run(["chown", "-R", f"{user}:{user}", home], check=True)
    before = contents(home)
    status, facts = run_trial(home, user=user)
    assert contents(home) == before
    if facts["containment"] != "overlay":
        pytest.skip("this system forbids overlays")
    assert status == 0
    assert (home / "journals/seen").read_text() == "new\nsecond\n"
    assert (home / "journals/tracker").read_text() == "disabled\n"


def test_without_an_overlay_writes_are_denied(home):
    before = contents(home)
    _, facts = run_trial(home, "redirect_writes")
    assert contents(home) == before
    assert facts["containment"] in ("landlock", "refused")


def test_without_any_containment_nothing_runs(home):
    before = contents(home)
    assert run_trial(home, "redirect_writes deny_writes") == (125, {"containment": "refused"})
    assert contents(home) == before


def test_the_user_may_allow_an_uncontained_trial(home):
    assert run_trial(home, "redirect_writes deny_writes", may_be_uncontained=True) == (0, {"containment": "none"})
    assert (home / "other/elsewhere").exists()


def test_a_trial_that_overruns_is_ended(home):
    status, facts = run_trial(home, script="exec sleep 600", timeout_s=0.2, may_be_uncontained=True)
    assert (status, facts["timed_out"]) == (1, True)
