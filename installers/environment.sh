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
place=()
case $kind in
peers) place=(--no-deps --upgrade --target "$cache/peers") ;;
*) echo "Installing PyTorch and its companions in $environment (about 3 GB to download, once)." >&2 ;;
esac
"$environment/bin/python" -m pip install --no-compile --disable-pip-version-check "${place[@]}" \
    --requirement "$requirements/$kind.txt" </dev/null >&2 ||
    fail "Installing the Python packages failed; pip's message is above. Run the same command again to go on."
fingerprint "$kind" >"$stamp-$kind"
[[ $kind != development ]] || fingerprint runtime >"$stamp-runtime"
