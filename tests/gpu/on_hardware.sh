#!/usr/bin/env bash
# Checks Stepscope on a machine with a GPU, PyTorch, CMake and a compiler, but no Qt and no network.
set -euo pipefail
# shellcheck source=installers/setup.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../../installers/setup.sh"

usage="Usage: tests/gpu/on_hardware.sh --pack             on a machine where ./run works: fills build-carried/
       tests/gpu/on_hardware.sh FOLDER [PART...]   on the GPU's machine, in a copy of the checkout
FOLDER takes report.txt, report.json, build.log and journals.tar. PART is as for stepscope doctor --gpu --only."

carried=${STEPSCOPE_CARRIED:-$root/build-carried}
# What is left of ten minutes is for saving the results.
limit_seconds=${STEPSCOPE_CHECK_SECONDS:-560}

# The command line needs Debian's libraries to build, so it travels ready-made, with the collector.
pack() {
    install_packages patchelf
    "$root/run" --version >/dev/null
    build_targets stepscope stepscope_collector >&2
    rm -rf "${carried:?}/bin/stepscope" "${carried:?}/lib/stepscope"
    cmake --install "$build_folder" --prefix "$carried" --component headless --strip >/dev/null
    copy_libraries "$carried"
    echo "Take $carried ($(du -sh "$carried" | cut -f1)) along with the checkout."
}

# Interrupts the command when the time is up, so that what has been measured still comes back.
in_time() {
    timeout --foreground --signal INT --kill-after 15 "$((SECONDS < limit_seconds ? limit_seconds - SECONDS : 1))" "$@"
}

# LibTorch's ABI changes between releases, so the worker is built against this machine's.
build_worker() {
    local folder=$root/build-worker
    STEPSCOPE_PYTHON=$1 in_time cmake -S "$root/core/finetune" -B "$folder" &&
        in_time cmake --build "$folder" --parallel "$(parallel_jobs)" &&
        cp "$folder/bin/stepscope-worker" "$prefix/bin"
}

needs_worker() {
    [[ $# == 0 || " $* " == *" finetune-"* || " $* " == *" engines "* ]]
}

check() {
    local results=$1 python status=0 part only=()
    shift
    for part; do only+=(--only "$part"); done
    [[ -e $carried/bin/stepscope ]] || fail "$carried has no command line. Fill it with --pack, and bring it along."
    python=$(command -v "${STEPSCOPE_PYTHON:-python3}") || fail "There is no ${STEPSCOPE_PYTHON:-python3}."
    mkdir -p "$results"
    prefix=$(mktemp -d)
    trap 'rm -rf "$prefix"' EXIT
    cp -r "$carried/." "$prefix"
    chmod +x "$prefix/bin/stepscope"
    realpath --no-symlinks "$python" >"$prefix/lib/stepscope/interpreter"
    mkdir "$prefix/journals"

    if needs_worker "$@" && ! build_worker "$python" >"$results/build.log" 2>&1; then
        echo "The worker did not build, so the fine-tunes will fail. From $results/build.log:"
        tail -n 20 "$results/build.log"
    fi
    in_time "$prefix/bin/stepscope" doctor --gpu --json --journals "$prefix/journals" "${only[@]}" \
        2>&1 >"$results/report.json" | tee "$results/report.txt" || status=$?
    tar -C "$prefix" -cf "$results/journals.tar" journals

    ((status != 124 && status != 137)) || fail "Time ran out after $SECONDS s. Name the parts that are left."
    # Where there is no GPU, doctor skips its check and succeeds.
    grep -q '^passed: ' "$results/report.txt" || fail "No check passed."
    ((status == 0)) || fail "Failed after $SECONDS s."
    echo "Passed in $SECONDS s."
}

case ${1:-} in
--pack) pack ;;
-h | --help) echo "$usage" ;;
"" | -*) echo "$usage" >&2 && exit 2 ;;
*) check "$@" ;;
esac
