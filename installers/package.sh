#!/usr/bin/env bash
# Builds the Debian package, the headless archive and the Linux wheel.
# Usage: installers/package.sh [FOLDER]   (the default is dist/)
set -euo pipefail
umask 022
# shellcheck source=installers/setup.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/setup.sh"

output=$(realpath -m "${1:-$root/dist}")
python=$cache_folder/runtime/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

copy_notices() {
    local package folder=$1/share/doc/stepscope/third-party
    mkdir -p "$folder"
    for package in "${@:2}"; do
        cp "/usr/share/doc/$package/copyright" "$folder/$package.txt"
    done
}

stage() {
    local component prefix=$1
    for component in "${@:2}"; do
        cmake --install "$build_folder" --prefix "$prefix" --component "$component" --strip >/dev/null
    done
    mkdir -p "$prefix/share/man/man1"
    "$python" "$root/installers/manual_page.py" "$build_folder/bin/stepscope" | gzip -9n >"$prefix/share/man/man1/stepscope.1.gz"
    copy_notices "$prefix" libcli11-dev nlohmann-json3-dev libfmt-dev libsimdjson-dev libstdc++6 \
        libpcre2-dev libutfcpp-dev
}

add_worker_notice() {
    local licence
    licence=$(find "$cache_folder"/runtime/lib/python3*/site-packages/torch-*.dist-info -maxdepth 2 -name LICENSE)
    cp "$licence" "$1/share/doc/stepscope/third-party/pytorch.txt"
}

bundle_libraries() {
    local library
    copy_libraries "$1"
    for library in "$1"/lib/stepscope/libraries/*; do
        copy_notices "$1" "$(dpkg-query --search "*/${library##*/}" | awk -F: '/-linux-gnu/ { print $1; exit }')"
    done
}

library_dependencies() {
    mkdir -p "$work/debian" && touch "$work/debian/control"
    (cd "$work" && dpkg-shlibdeps -O --warnings=0 "$1"/bin/stepscope{,-desktop} "$1"/lib/stepscope/*.so) |
        sed 's/^shlibs:Depends=//'
}

make_deb() {
    local tree=$work/deb dependencies
    stage "$tree/usr" headless worker desktop
    add_worker_notice "$tree/usr"
    cp -r "$root/README.md" "$root/docs" "$tree/usr/share/doc/stepscope/"
    mkdir "$tree/DEBIAN"
    dependencies=$(library_dependencies "$tree/usr")
    cat >"$tree/DEBIAN/control" <<CONTROL
Package: stepscope
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: Stepscope <stepscope@localhost>
Section: devel
Priority: optional
Installed-Size: $(du -sk "$tree/usr" | cut -f1)
Depends: $dependencies, qt6-qpa-plugins, libqt6svg6, fonts-dejavu-core, python3-venv, ca-certificates
Recommends: fonts-inter, fonts-noto-cjk, bash-completion
Description: profiler for PyTorch training throughput
 Shows why a training run is slow, whether its speed is to be expected, and
 why two runs differ. The first built-in fine-tune installs PyTorch in the
 user's cache folder.
CONTROL
    # Users cannot write bytecode there.
    printf '#!/bin/sh\npython3 -m compileall -q /usr/lib/stepscope/python\n' >"$tree/DEBIAN/postinst"
    printf '#!/bin/sh\nfind /usr/lib/stepscope -name __pycache__ -prune -exec rm -r {} +\n' >"$tree/DEBIAN/prerm"
    chmod 755 "$tree"/DEBIAN/{postinst,prerm}
    dpkg-deb --root-owner-group --build "$tree" "$output" >/dev/null
}

make_archive() {
    local name
    name=stepscope-$version-linux-$(uname -m)
    stage "$work/$name" headless worker
    add_worker_notice "$work/$name"
    bundle_libraries "$work/$name"
    # By hash, because a copy of the folder may not keep its files' times.
    "$python" -I -m compileall -q --invalidation-mode checked-hash -s "$work" "$work/$name/lib/stepscope/python"
    tar -C "$work" --owner=0 --group=0 -czf "$output/$name.tar.gz" "$name"
}

make_wheel() {
    stage "$work/wheel" headless
    bundle_libraries "$work/wheel"
    # From a copy, because setuptools leaves files beside its sources.
    mkdir -p "$work/source/core"
    cp "$root/pyproject.toml" "$root/README.md" "$work/source"
    cp -r "$work/wheel/lib/stepscope/python" "$work/source/core"
    "$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work" "$work/source"
    "$python" "$root/installers/linux_wheel.py" "$work"/*.whl "$work/wheel" "$output"
}

install_packages dpkg-dev patchelf
# The packages' worker must be built against the pinned PyTorch that they install.
env -u STEPSCOPE_PYTHON "$root/run" setup
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build_folder/CMakeCache.txt")
mkdir -p "$output"
make_deb
make_archive
make_wheel
ls -sh1 "$output"
