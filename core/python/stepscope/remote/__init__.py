"""The host's side of `stepscope record --on HOST`."""
