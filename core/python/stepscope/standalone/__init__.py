"""Recording without the native launcher: `with` blocks, notebook cells and `python -m stepscope`."""
