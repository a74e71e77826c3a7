#!/usr/bin/env bash
# Installs the pinned Python environment in the user's cache folder, unless it is there already.
# Usage: environment.sh runtime|development|peers [--check]
set -euo pipefail

kind=${1:?name runtime, development or peers}
requirements=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/requirements
cache=${XDG_CACHE_HOME:-$HOME/.cache}/stepscope
environment=$cache/runtime
stamp=$environment/.installed

fingerprint() {
    cat "$requirements"/{constraints,runtime,"$1"}.txt | sha256sum
}

installed() {
    [[ -x $environment/bin/python && -f $stamp-$kind && $(<"$stamp-$kind") == "$(fingerprint "$kind")" ]]
}

fail() {
    echo "stepscope: $*" >&2
    exit 1
}

# Within a fine-tune, pip's progress goes into the launcher's journal, where the window and the terminal read it.
show_progress() {
    local line journal=("$STEPSCOPE_JOURNAL_DIR"/launcher-*.journal)
    while IFS= read -r line; do
        echo "$line"
        if [[ $line =~ (Downloading|Using\ cached)\ ([A-Za-z0-9_]+)-.*\(([0-9.]+\ [MG]B)\) ]]; then
            line="fetching ${BASH_REMATCH[2]} (${BASH_REMATCH[3]})"
        elif [[ $line == "Installing collected"* ]]; then
            line=unpacking
        else
            continue
        fi
        echo "{\"type\":\"stage\",\"text\":\"Installing PyTorch, once: $line\"}" >>"${journal[0]}"
    done
}

install_requirements() {
    "$environment/bin/python" -m pip install --no-compile --disable-pip-version-check "$@" \
        --requirement "$requirements/$kind.txt" </dev/null
}

create_environment() {
    local free_gigabytes python=/usr/bin/python3
    free_gigabytes=$(df --output=avail --block-size=G "$cache" | tr -dc 0-9)
    ((free_gigabytes >= 10)) ||
        fail "PyTorch needs about 10 GB in $cache, and $free_gigabytes GB are free. Set XDG_CACHE_HOME to a larger disk."
    # The system's Python does not come and go with a shell's virtual or conda environment.
    [[ -x $python ]] || python=python3
    "$python" -m venv --clear "$environment" || fail "Python's venv module is missing; Debian has it in python3-venv."
}

installed && exit 0
[[ ${2:-} != --check ]] || exit 1

mkdir -p "$cache"
exec 9>"$cache/.install-lock"
flock --nonblock 9 || { echo "Waiting for another set-up to finish..." >&2 && flock 9; }
installed && exit 0

unset PYTHONPATH PYTHONHOME PIP_USER PIP_TARGET PIP_PREFIX
[[ -x $environment/bin/python && -x $environment/bin/pip ]] || create_environment
if [[ $kind == peers ]]; then
    install_requirements --no-deps --upgrade --target "$cache/peers" >&2
elif [[ -n ${STEPSCOPE_JOURNAL_DIR:-} ]]; then
    # The launcher shows the last line, which should be pip's reason.
    install_requirements | show_progress >&2
else
    echo "Installing PyTorch and its companions in $environment (about 3 GB to download, once)." >&2
    install_requirements >&2 ||
        fail "Installing the Python packages failed; pip's message is above. Run the same command again to go on."
fi
fingerprint "$kind" >"$stamp-$kind"
[[ $kind != development ]] || fingerprint runtime >"$stamp-runtime"
