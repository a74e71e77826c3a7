#!/usr/bin/env bash
# Builds the Debian package, the headless and desktop archives, and the wheel.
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

# Copies what these files load, but for the C library, which must be the machine's own. Debian's libstdc++ and
# Expat need glibc 2.36, so those two come from the portable toolchain.
bundle_libraries() {
    local library name prefix=$1 folder=$1/lib/stepscope/libraries
    mkdir -p "$folder"
    for library in $(ldd "${@:2}" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread)\.so/ { print $3 }' | sort -u); do
        name=${library##*/}
        copy_notices "$prefix" "$(dpkg-query --search "*/$name" | awk -F: '/-linux-gnu/ { print $1; exit }')"
        case $name in libstdc++.* | libgcc_s.* | libexpat.*) library=$toolchain/lib/$name ;; esac
        cp --dereference "$library" "$folder"
        strip --strip-debug "$folder/$name"
        # shellcheck disable=SC2016 # The loader expands it.
        patchelf --set-rpath '$ORIGIN' "$folder/$name"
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

add_qt() {
    local plugin plugins=$1/lib/stepscope/plugins system
    system=$(dirname "$(dirname "$(dpkg-query --listfiles qt6-qpa-plugins libqt6gui6 | grep /libqxcb.so)")")
    for plugin in platforms/libq{xcb,offscreen}.so iconengines/libqsvgicon.so imageformats/libqsvg.so; do
        install -D -m 644 "$system/$plugin" "$plugins/$plugin"
    done
    bundle_libraries "$1" "$build_folder/bin/stepscope-desktop" "$plugins"/*/*.so
    # shellcheck disable=SC2016 # The loader expands it.
    patchelf --set-rpath '$ORIGIN/../../libraries' "$plugins"/*/*.so
    printf '[Paths]\nPlugins = ../lib/stepscope/plugins\n' >"$1/bin/qt.conf"
    install -D -m 644 -t "$1/lib/stepscope/fonts" /usr/share/fonts/opentype/inter/Inter-{Regular,SemiBold,Bold}.otf \
        /usr/share/fonts/truetype/dejavu/DejaVuSans{,Mono}.ttf
    copy_notices "$1" fonts-inter fonts-dejavu-core
}

# Takes the start of the archive's name, and the components that it has besides the usual ones.
make_archive() {
    local name
    name=$1-$version-linux-$(uname -m)
    stage "$work/$name" headless worker "${@:2}"
    add_worker_notice "$work/$name"
    bundle_libraries "$work/$name" "$build_folder/bin/stepscope"
    (($# == 1)) || add_qt "$work/$name"
    tar -C "$work" --owner=0 --group=0 -czf "$output/$name.tar.gz" "$name"
}

install_packages dpkg-dev patchelf
# The packages' worker must be built against the pinned PyTorch that they install.
env -u STEPSCOPE_PYTHON "$root/run" setup
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build_folder/CMakeCache.txt")
mkdir -p "$output"
make_deb
toolchain=$("$python" "$root/installers/native_build.py" | tail -n 1)
make_archive stepscope
make_archive stepscope-desktop desktop
"$root/installers/wheel.sh" "$output"
ls -sh1 "$output"
