"""Prints the manual page of the `stepscope` program that it is given, from that program's own help."""

from __future__ import annotations

import re
import subprocess
import sys

TAIL = r"""
.SH ENVIRONMENT
.TP
.B STEPSCOPE_LIBRARY
The folder of saved runs. The default is stepscope/runs in $XDG_DATA_HOME or ~/.local/share.
.TP
.B XDG_CACHE_HOME
The first fine-tune installs PyTorch in stepscope/runtime below it. The default is ~/.cache.
.SH EXIT STATUS
0 done, 1 failed, 2 wrong usage, 3 a gate tripped. \fBrecord\fR returns its command's status.
.SH SEE ALSO
The manual in /usr/share/doc/stepscope.
"""


def help_of(*command: str) -> str:
    return subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout


def escaped(text: str) -> str:
    return "\\&" + " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-")


def section(program: str, command: str) -> list[str]:
    text = help_of(program, command)
    lines = [f".SS stepscope {command}", escaped(text.partition("\n")[0])]
    # An entry's description follows two or more spaces, on its own line or the next.
    for name, description in re.findall(r"^  (\S.*?)(?: {2,}|\n {4,})(\S.*(?:\n {4,}.*)*)", text, re.MULTILINE):
        if "--help" not in name:
            lines += [".TP", f"\\fB{escaped(name)}\\fR", escaped(description)]
    return lines


def main(program: str) -> None:
    commands = re.findall(r"^  ([a-z]+) ", help_of(program), re.MULTILINE)
    lines = [
        ".TH STEPSCOPE 1",
        ".ad l",
        ".SH NAME",
        r"stepscope \- see why PyTorch training is slow, and why two runs differ",
        ".SH SYNOPSIS",
        r"\fBstepscope\fR [\fICOMMAND\fR [\fIARGUMENT\fR...]]",
        ".SH DESCRIPTION",
        "Without a command it opens the window. A RUN is a run file, a name in the library, or anything that",
        r"\fBimport\fR reads.",
        ".SH COMMANDS",
        *(line for command in commands for line in section(program, command)),
    ]
    print("\n".join(lines) + TAIL, end="")


if __name__ == "__main__":
    main(sys.argv[1])
