"""The `%%stepscope` cell magic."""

from __future__ import annotations

import argparse
import ast
import shlex
import sys
from typing import Any, NoReturn

from .block import RecordedBlock
from .options import add_recording_options


class _MagicParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise sys.modules["IPython.core.error"].UsageError(f"%%stepscope: {message}")


def register_magic(shell: Any) -> None:
    def stepscope(line: str, cell: str) -> Any:
        """Records the training in this cell: %%stepscope [NAME] [--steps N] [--kernels off|window] [-o FILE]"""
        parser = _MagicParser(prog="%%stepscope", add_help=False)
        parser.add_argument("words", nargs="*")
        add_recording_options(parser)
        options = parser.parse_intermixed_args(shlex.split(line, comments=True))
        statements, last_expression = _compile_cell(shell, cell)
        name = options.name or " ".join(options.words)
        with RecordedBlock(name, options.steps, options.kernels, options.output, not options.no_source):
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(last_expression, shell.user_global_ns, shell.user_ns)
        return None

    shell.register_magic_function(stepscope, magic_kind="cell")


def _compile_cell(shell: Any, cell: str) -> tuple[Any, Any]:
    """The cell's last expression is its value, as without the magic."""
    source = shell.transform_cell(cell)
    # Registered with the magic's own line in front, so that line numbers match the cell as it is shown.
    source = "\n" + source
    file = shell.compile.cache(source, shell.execution_count)
    tree = shell.transform_ast(ast.parse(source, file))
    last: Any = ast.parse("None").body[0]
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = tree.body.pop()
    return shell.compile(tree, file, "exec"), shell.compile(ast.Expression(last.value), file, "eval")
