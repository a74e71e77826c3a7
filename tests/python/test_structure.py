"""Properties of the package's source."""

from __future__ import annotations

import ast
import graphlib
import re
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

import pytest

from stepscope.recorder import settings

CORE = Path(__file__).parents[2] / "core"


def imports_of(path: Path, package: str, modules: set[str]) -> Iterator[str]:
    """Also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{source}.{alias.name}") in modules else source for alias in node.names)


def import_circle(root: Path) -> list[str]:
    names = {path: ".".join(path.relative_to(root.parent).with_suffix("").parts) for path in root.rglob("*.py")}
    modules = {name.removesuffix(".__init__") for name in names.values()}
    graph = {
        name.removesuffix(".__init__"): set(imports_of(path, name.rpartition(".")[0], modules))
        for path, name in names.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_the_package_has_no_import_circle() -> None:
    assert import_circle(CORE / "python" / "stepscope") == []


@pytest.mark.parametrize("back", ["def f():\n    from . import a", "if TYPE_CHECKING:\n    from .a import A"])
def test_a_deferred_import_counts_towards_a_circle(tmp_path: Path, back: str) -> None:
    (tmp_path / "a.py").write_text(f"import {tmp_path.name}.b")
    (tmp_path / "b.py").write_text(back)
    assert {name[-1] for name in import_circle(tmp_path)} == {"a", "b"}


def test_setting_keys_are_those_of_the_cores_table() -> None:
    table = set(re.findall(r'\.name = \{"(\w+)"', (CORE / "run" / "setting.h").read_text()))
    set_by_the_core = {"engine", "padded_length", "background_loading", "padding", "eval_every", "save_every"}
    constants = {name: key for name, key in vars(settings).items() if name.isupper()}
    assert constants == {key.upper(): key for key in table - set_by_the_core}
