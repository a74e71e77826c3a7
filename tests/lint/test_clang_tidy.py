"""The lint stage must fail when there is something to find."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_faults_and_unread_files_fail_even_after_a_cached_pass(tmp_path: Path) -> None:
    shutil.copy(HERE.parents[1] / ".clang-tidy", tmp_path)
    source, header = tmp_path / "tests" / "a.cpp", tmp_path / "core" / "a.h"
    for folder in ("tests", "core", "build"):
        (tmp_path / folder).mkdir()
    source.write_text('#include "core/a.h"\n')
    header.write_text("int goodName();\n")
    entry = {"file": str(source), "command": f"c++ -I{tmp_path} -o CMakeFiles/a.dir/a.cpp.o -c {source}"}
    (tmp_path / "build" / "compile_commands.json").write_text(json.dumps([entry]))

    def lint() -> tuple[int, str]:
        command = [sys.executable, HERE / "clang_tidy.py", "--root", tmp_path, "--cache", tmp_path / "cache"]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stdout

    assert lint()[0] == 0
    assert lint() == (0, "clang-tidy found nothing in 1 targets.\n")

    header.write_text("int Bad_name();\n")
    source.write_text('#include "core/a.h"\nint* pointer = 0;\n')
    (tmp_path / "core" / "stray.h").touch()
    for _ in range(2):
        status, output = lint()
        assert status == 1
        assert "readability-identifier-naming" in output
        assert "modernize-use-nullptr" in output
        assert "stray.h: no target compiles or includes this file" in output
