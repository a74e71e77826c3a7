# shellcheck shell=bash
# Set-up and build steps that ./run and ./check share. They leave standard input and output alone.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build_folder=$root/build

# shellcheck disable=SC2034 # The scripts that source this file choose among them.
{
    cache_folder=${XDG_CACHE_HOME:-$HOME/.cache}/stepscope
    core_packages=(g++ cmake ninja-build ccache pkg-config libsqlite3-dev libzstd-dev libsimdjson-dev libisal-dev
        libpcre2-dev libutfcpp-dev
        libminizip-dev nlohmann-json3-dev libcli11-dev libfmt-dev)
    desktop_packages=(qt6-base-dev qt6-svg-dev qt6-qpa-plugins libqt6svg6 libqcustomplot-dev libgl-dev
        fonts-dejavu-core fonts-inter fonts-noto-cjk)
    python_packages=(python3-venv ca-certificates)
    check_packages=(git time clang-format-14 clang-tidy-16 shellcheck poppler-utils sqlite3)
}

fail() {
    echo "stepscope: $*" >&2
    exit 1
}

missing_packages() {
    local package present
    present=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
    for package; do
        grep -qxF "installed $package" <<<"$present" || echo "$package"
    done
}

confirm_sudo() {
    local answer manual="apt-get install --no-install-recommends $*"
    command -v sudo >/dev/null || fail "There is no sudo here. Have root run: $manual"
    [[ -z ${CI:-} ]] || return 0
    { true </dev/tty; } 2>/dev/null || fail "There is no terminal to ask on. Run: sudo $manual"
    read -r -p "Install them with sudo? [y/N] " answer </dev/tty || true
    [[ ${answer:-} == [yY]* ]] || fail "Nothing was installed. To do it yourself: sudo $manual"
}

install_packages() {
    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq)
    # On other systems CMake names whatever it lacks.
    command -v dpkg-query >/dev/null || return 0
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    echo "Stepscope needs these Debian packages: ${missing[*]}" >&2
    if ((EUID != 0)); then
        confirm_sudo "${missing[@]}"
        apt=(sudo "${apt[@]}")
    fi
    # One unreachable repository need not stop the installation.
    "${apt[@]}" update </dev/null >&2 || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" </dev/null >&2 || fail "apt-get could not install them."
}

# Takes CMake options as NAME=VALUE, and does nothing where the build folder has them already.
configure() {
    local option output current=yes
    for option; do
        grep -qsx "${option%%=*}:[A-Z]*=${option#*=}" "$build_folder/CMakeCache.txt" || current=no
    done
    [[ $current == no || ! -f $build_folder/build.ninja ]] || return 0
    if ! output=$(cd "$root" && cmake --preset default "${@/#/-D}" 2>&1 </dev/null); then
        rm -f "$build_folder/build.ninja"
        fail "Configuring the build failed:"$'\n'"$output"
    fi
}

# A compiler can take 2 GB, so memory limits the jobs as well as cores do.
parallel_jobs() {
    local cores by_memory
    cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
    by_memory=$(($(awk '/^MemTotal/ { print $2 }' /proc/meminfo) / 2000000))
    echo $((by_memory < 1 ? 1 : by_memory < cores ? by_memory : cores))
}

# Two builds in one folder would spoil each other's files.
build_targets() {
    flock --close "$build_folder" ninja -C "$build_folder" -j "$(parallel_jobs)" "$@" </dev/null
}

# Gives the command line under this prefix its libraries: all but the C library, which must be the machine's own.
copy_libraries() {
    local library folder=$1/lib/stepscope/libraries
    mkdir -p "$folder"
    for library in $(ldd "$build_folder/bin/stepscope" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread)\.so/ { print $3 }'); do
        cp --dereference "$library" "$folder"
        # shellcheck disable=SC2016 # The loader expands it.
        patchelf --set-rpath '$ORIGIN' "$folder/${library##*/}"
    done
}
