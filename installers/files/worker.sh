#!/bin/sh
# An installed Stepscope's worker runs on the PyTorch in the user's cache folder.
runtime=${XDG_CACHE_HOME:-$HOME/.cache}/stepscope/runtime
for torch in "$runtime"/lib/python3*/site-packages/torch/lib; do :; done
if [ ! -d "$torch" ]; then
    echo "PyTorch is not in $runtime yet. The first fine-tune installs it." >&2
    exit 1
fi
export LD_LIBRARY_PATH="$torch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$(dirname "$(readlink -f "$0")")/../lib/stepscope/stepscope-worker" "$@"
