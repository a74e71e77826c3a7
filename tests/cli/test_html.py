"""`report -o FILE.html`."""

import html
import json
import re
import shutil
import sqlite3
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

RUNS = Path(__file__).parents[1] / "causes" / "runs"
HOSTILE = '</title></script><img src=x onerror="injected=1">&amp;`<b>`'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data if self.lasttag not in ("script", "style") else ""


@pytest.fixture
def report(stepscope, tmp_path):
    stepscope.run("import", RUNS / "slow_storage.zip", "--name", HOSTILE)
    stepscope.run("import", RUNS / "slow_storage-repaired.zip", "--name", "mended")
    stepscope.run("report", HOSTILE, "mended", "-o", "report.html")
    return tmp_path / "report.html"


def test_the_verdict_and_charts_need_no_script_and_names_stay_text(stepscope, report):
    page = Page(report)
    assert f"{stepscope.json('compare', HOSTILE, 'mended')['runs'][0]['speedup']:.2f}x" in page.text
    assert HOSTILE in page.text
    tags = [tag for tag, _ in page.elements]
    assert (tags.count("svg"), tags.count("script"), tags.count("img")) == (4, 1, 0)
    assert {value for _, all_of in page.elements for key, value in all_of.items() if key in ("src", "href")} == {
        "data:,"
    }
    assert "exists already" in stepscope.run("report", "mended", "-o", "report.html", status=1).stderr


def test_a_run_with_kernels_has_all_three_charts(stepscope, tmp_path):
    stepscope.run("report", RUNS.parents[1] / "fixtures/v2/simulated-gpu.stepscope", "-o", "gpu.html")
    assert [tag for tag, _ in Page(tmp_path / "gpu.html").elements].count("svg") == 3


def test_eight_long_runs_with_endless_notes_stay_under_a_megabyte(stepscope, tmp_path):
    stepscope.run("import", RUNS / "slow_storage.zip", "-o", "long.stepscope")
    with sqlite3.connect(tmp_path / "long.stepscope") as run:
        columns = [row[1] for row in run.execute("PRAGMA table_info(steps)")]
        changed = {"step": "n", "start_ns": "start_ns + n * duration_ns"}
        numbers = "WITH numbers(n) AS (SELECT count(*) FROM steps UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"
        copy = ", ".join(changed.get(column, column) for column in columns)
        run.execute(f"{numbers.format(20_000)} INSERT INTO steps SELECT {copy} FROM steps, numbers WHERE step = 10")
        run.executemany("INSERT INTO notes VALUES (?, ?, 1)", [(n, f"{n}{'<' * 99}") for n in range(3000)])
    stepscope.run("report", *["long.stepscope"] * 8, "-o", "long.html")
    assert (tmp_path / "long.html").stat().st_size < 1_000_000
    page = Page(tmp_path / "long.html")
    assert [tag for tag, _ in page.elements].count("svg") == 16
    assert "too long for the page" in page.text


@pytest.mark.full
def test_a_browser_hovers_and_zooms_and_fetches_nothing(report, tmp_path):
    with report.open("a") as page:
        page.write(f"<script>{(Path(__file__).parent / 'scripts/use_report.js').read_text()}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--window-size=1280,800", "--dump-dom"]
    dom = subprocess.check_output(
        [shutil.which("chromium"), *flags, f"--user-data-dir={tmp_path}/profile", report], text=True
    )
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert "%" in seen["tip"]
    assert seen["zoomed"]["views"] == pytest.approx([2500, 10000, 2500, 10000], rel=0.02)
    assert seen["zoomed"]["ticks"] not in ("", seen["before"]["ticks"])
    assert seen["reset"] == seen["before"]
    assert (seen["fetched"], seen["injected"]) == (0, False)
