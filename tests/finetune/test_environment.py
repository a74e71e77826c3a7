"""installers/environment.sh, on an environment of one small package."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import venv
from pathlib import Path

INSTALLERS = Path(__file__).resolve().parents[2] / "installers"


def test_an_installed_environment_and_our_package_get_bytecode(tmp_path: Path) -> None:
    support, environment = tmp_path / "support", tmp_path / "cache/stepscope/runtime"
    venv.create(environment, symlinks=True)
    packages = next(environment.glob("lib/*/site-packages"))
    sources = {
        packages / "library/module.py": "x = 1",
        packages / "library/template.py": "{% template %}",
        packages / "library/tests/test_module.py": "x = 1",
        support / "python/stepscope/own.py": "x = 1",
        support / "requirements/constraints.txt": "",
        support / "requirements/runtime.txt": "",
    }
    for path, text in sources.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (environment / ".installed-runtime").write_text(f"{hashlib.sha256().hexdigest()}  -\n")
    script = shutil.copy(INSTALLERS / "environment.sh", support)

    def set_up(*flags: str) -> str:
        variables = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [script, "runtime", *flags]
        return subprocess.run(command, env=variables, check=True, capture_output=True, text=True).stderr

    def compiled() -> set[str]:
        return {path.name.partition(".")[0] for path in tmp_path.rglob("*.pyc")}

    assert (set_up("--check"), compiled()) == ("", set())
    assert "Compiling" in set_up()
    assert compiled() == {"module", "own"}
    assert set_up() == ""
