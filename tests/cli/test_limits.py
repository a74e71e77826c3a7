"""Small archives that unpack to gigabytes, and honest ones that compress well."""

import gzip
import io
import resource
import sqlite3
import zipfile

import pytest
from constructed import Trace

MIB = 1 << 20
TRACE_START = b'{"traceEvents": ['
EVENT = b'{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":1,"dur":1},\n'


def gzipped(start, unit, mebibytes):
    """As gzip members in a row, so that only one need be compressed."""
    return gzip.compress(start) + gzip.compress(unit * (4 * MIB // len(unit))) * (mebibytes // 4)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def overlapping_zip(content, count):
    """Every entry of the directory points at the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("trace.json", content)
        archive.filelist *= count
    return buffer.getvalue()


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_FSIZE, (150 * MIB, 150 * MIB))


BOMBS = {
    "blanks": lambda: gzipped(TRACE_START, b" ", 8000),
    "one event over and over": lambda: gzipped(TRACE_START, EVENT, 8000),
    "empty lines": lambda: gzipped(b"Epoch 1", b"\n", 240),
    "one reading over and over": lambda: gzipped(b"utilization.gpu [%]\n", b"95 %\n", 4000),
    "zip of overlapping members": lambda: overlapping_zip(b" " * 4 * MIB, 2000),
    "zip of one event over and over": lambda: zipped({"trace.json": TRACE_START + EVENT * 400_000}),
    "gzip in a zip": lambda: zipped({"trace.json.gz": gzipped(TRACE_START, b" ", 8000)}),
    "many gzips in a zip": lambda: zipped(
        dict.fromkeys((f"{rank}.json.gz" for rank in range(50)), gzipped(TRACE_START, EVENT, 8)), zipfile.ZIP_STORED
    ),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_an_archive_that_expands_without_bound_is_refused(stepscope, tmp_path, kind):
    (tmp_path / "bomb").write_bytes(BOMBS[kind]())
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    errors = stepscope.run("import", "bomb", status=1, preexec_fn=confine, env={"TMPDIR": str(scratch)}).stderr
    assert errors.startswith("stepscope: bomb: expands more than")
    assert list(scratch.iterdir()) == []


def test_a_zip_in_a_zip_is_not_unpacked(stepscope, tmp_path):
    (tmp_path / "bomb").write_bytes(zipped({"inner.json.zip": overlapping_zip(b" " * 4 * MIB, 2000)}))
    assert "holds no traces" in stepscope.run("import", "bomb", status=1, preexec_fn=confine).stderr


def test_the_zips_of_a_folder_share_one_limit(stepscope, tmp_path):
    (tmp_path / "zips").mkdir()
    archive = zipped({"trace.json": TRACE_START + EVENT * 100_000})
    for number in range(40):
        (tmp_path / f"zips/{number}.zip").write_bytes(archive)
    assert "expands more than" in stepscope.run("import", "zips", status=1, preexec_fn=confine).stderr


def test_members_with_the_same_name_and_last_folder_are_all_read(stepscope, tmp_path):
    members = {}
    for rank in range(2):
        trace = Trace(distributedInfo={"rank": rank, "world_size": 2})
        trace.step(0, 0, 10)
        members[f"node{rank}/logs/trace.json"] = trace.text()
    (tmp_path / "job.zip").write_bytes(zipped(members))
    assert stepscope.json("show", "job.zip")["ranks"] == 2


@pytest.mark.parametrize(
    ("count", "cause"), [("count", "expands more than"), ("1", "does not decode")], ids=["honest", "lying"]
)
def test_a_run_file_whose_blocks_expand_to_gigabytes_is_refused(stepscope, tmp_path, count, cause):
    (tmp_path / "trace.json").write_bytes(TRACE_START + EVENT * 4096 + b"]}")
    stepscope.run("import", "trace.json", "-o", "bomb.stepscope")
    with sqlite3.connect(tmp_path / "bomb.stepscope") as run:
        for _ in range(16):
            run.execute(
                f"INSERT INTO interval_blocks SELECT NULL, track_id, first_ns, last_start_ns, last_ns, {count}, data "
                "FROM interval_blocks"
            )
    export = ["export", "bomb.stepscope", "--format", "chrome", "-o", "out.json"]
    assert cause in stepscope.run(*export, status=1, preexec_fn=confine).stderr


@pytest.mark.full
@pytest.mark.parametrize("pack", ["gzip", "zip"])
def test_an_honest_trace_that_compresses_a_hundredfold_imports(stepscope, tmp_path, pack):
    kernels = 100_000
    event = EVENT.replace(b'"k"', b'"%s"' % (b"at::native::kernel<float>" * 120)).replace(b'"ts":1', b'"ts":%d')
    path = tmp_path / "large"
    text = b"".join([TRACE_START, *(event % (2 * number) for number in range(kernels)), b"]}"])
    path.write_bytes(zipped({"trace.json": text}) if pack == "zip" else gzip.compress(text, 6))
    assert kernels * len(event) > 100 * path.stat().st_size
    assert stepscope.json("show", path)["gpu"]["kernel_count"] == kernels
