#!/usr/bin/env bash
# Builds the manylinux_2_28 wheel. Needs python3 with venv, and micromamba, mamba or conda; no root or Docker.
# Usage: installers/wheel.sh [FOLDER]   (the default is dist/)
set -euo pipefail
umask 022
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet --disable-pip-version-check 'pip>=23.1' auditwheel patchelf
"$work/tools/bin/pip" wheel --quiet --no-deps --config-settings native=portable --wheel-dir "$work" "$root"
PATH=$work/tools/bin:$PATH auditwheel repair --only-plat --plat "manylinux_2_28_$(uname -m)" \
    --wheel-dir "${1:-$root/dist}" "$work"/*.whl
