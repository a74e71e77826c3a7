import pytest

from .layers import upward_includes

TABLE = "base:\nrun:\nlow:\nside:\nmiddle: low side/shared.h\ntop: middle\n"


@pytest.mark.parametrize(
    ("layer", "include", "is_allowed"),
    [
        ("top", '"core/low/a.h"', True),
        ("low", '"core/run/a.h"', True),
        ("middle", '"core/side/shared.h"', True),
        ("middle", "<vector>", True),
        ("middle", '"core/side/other.h"', False),
        ("low", '"core/middle/a.h"', False),
        ("low", '"../middle/a.h"', False),
        ("low", "<core/middle/a.h>", False),
        ("base", '"core/run/a.h"', False),
        ("top", '"ui/models/a.h"', False),
        ("top", "<QString>", False),
        ("unlisted", '"core/base/a.h"', False),
    ],
)
def test_includes_run_downward_only(tmp_path, layer, include, is_allowed):
    (tmp_path / "core" / layer).mkdir(parents=True)
    (tmp_path / "core/layers.txt").write_text(TABLE)
    (tmp_path / "core" / layer / "file.cpp").write_text(f"#include {include}\n")
    expected = [] if is_allowed else [f"core/{layer}/file.cpp: {layer} may not include {include[1:-1]}"]
    assert upward_includes(tmp_path) == expected
