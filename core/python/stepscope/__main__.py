"""`python -m stepscope`: records in Python alone, and hands every other command to the native program."""

import sys

from . import console_script
from .standalone import command

if __name__ == "__main__":
    is_ours = sys.argv[1:2] in ([], ["record"], ["--version"], ["-h"], ["--help"])
    sys.exit(command.main(sys.argv[1:]) if is_ours else console_script.main())
