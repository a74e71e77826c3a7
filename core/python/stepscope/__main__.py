"""`python -m stepscope record -- COMMAND`, for machines without the native program."""

import sys

from .standalone.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
