#!/usr/bin/env bash
# Installs the pinned Python environment in the user's cache folder, unless it is there already, and
# compiles its bytecode and that of our own package.
# Usage: environment.sh runtime|development|peers [--check]
set -euo pipefail

kind=${1:?name runtime, development or peers}
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
requirements=$here/requirements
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

# Within a fine-tune, progress goes into the launcher's journal, where the window and the terminal read it.
announce() {
    local journal=("$STEPSCOPE_JOURNAL_DIR"/launcher-*.journal)
    echo "{\"type\":\"stage\",\"text\":\"Installing PyTorch, once: $1\"}" >>"${journal[0]}"
}

show_progress() {
    local line
    while IFS= read -r line; do
        echo "$line"
        if [[ $line =~ (Downloading|Using\ cached)\ ([A-Za-z0-9_]+)-.*\(([0-9.]+\ [MG]B)\) ]]; then
            line="fetching ${BASH_REMATCH[2]} (${BASH_REMATCH[3]})"
        elif [[ $line == "Installing collected"* ]]; then
            line=unpacking
        else
            continue
        fi
        announce "$line"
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

# Where Python may not write bytecode, as under PYTHONDONTWRITEBYTECODE, it would compile PyTorch at every start.
# Unlike pip, this uses all cores and leaves out the packages' own tests. Some files are templates, and fail.
compile() {
    "$environment/bin/python" -I -W ignore -m compileall -qq "$@" </dev/null || (($? == 1))
}

compile_environment() {
    echo "Compiling the Python packages, once, so that they start quickly." >&2
    if [[ -n ${STEPSCOPE_JOURNAL_DIR:-} ]]; then
        announce compiling
    fi
    compile -j "$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)" -x '/site-packages/.*/tests/' "$environment/lib"
    touch "$environment/.compiled"
}

compiled() {
    [[ -f $environment/.compiled || ! -w $environment ]]
}

install_environment() {
    unset PYTHONPATH PYTHONHOME PIP_USER PIP_TARGET PIP_PREFIX
    [[ -x $environment/bin/python && -x $environment/bin/pip ]] || create_environment
    rm -f "$environment/.compiled"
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
}

if [[ ${2:-} == --check ]]; then
    installed
    exit
fi

if ! installed || ! compiled; then
    mkdir -p "$cache"
    exec 9>"$cache/.install-lock"
    flock --nonblock 9 || { echo "Waiting for another set-up to finish..." >&2 && flock 9; }
    installed || install_environment
    compiled || compile_environment
fi

# Beside this script in a package, and in core/ in a checkout.
for package in "$here/python" "$here/../core/python"; do
    [[ ! -w $package/stepscope ]] || compile "$package/stepscope"
done
