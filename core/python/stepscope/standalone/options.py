"""The flags that the cell magic and the command line share."""

from __future__ import annotations

import argparse

KERNEL_MODES = ("off", "window")


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="the run's name")
    parser.add_argument("-o", "--output", metavar="FILE", help="where to leave the recording")
    parser.add_argument("--steps", type=_step_count, metavar="N", help="end the training after N steps")
    parser.add_argument("--kernels", choices=KERNEL_MODES, default="window", help="profile a few steps (the default)")
    parser.add_argument("--no-source", action="store_true", help="store none of the script's source lines")


def _step_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1, not {text!r}")
    return int(text)
