#!/usr/bin/env bash
# Installs the Debian package in a clean Debian 12 root, with only its declared dependencies, and uses it there
# as an ordinary user. Needs root.
# Usage: installers/try_package.sh PACKAGE.deb RUN RUN [MIRROR]   (a RUN is a run file or a trace)
set -euo pipefail
# shellcheck source=installers/setup.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/setup.sh"

(($# >= 3)) || fail "Usage: $0 PACKAGE.deb RUN RUN [MIRROR]"
((EUID == 0)) || fail "debootstrap and chroot need root."
install_packages debootstrap
clean_root=$(mktemp -d "$build_folder/clean-root-XXXXXX")
trap 'rm -rf --one-file-system "$clean_root"' EXIT
chmod 755 "$clean_root"

debootstrap --variant=minbase bookworm "$clean_root" "${@:4:1}" >/dev/null
install -m 644 "$1" "$clean_root/tmp/stepscope.deb"
install -m 644 "$2" "$clean_root/tmp/first"
install -m 644 "$3" "$clean_root/tmp/second"
# In a mount namespace of its own, so that nothing stays mounted.
unshare --mount --mount-proc="$clean_root/proc" chroot "$clean_root" env -i PATH=/usr/sbin:/usr/bin bash -eu <<'INSIDE'
apt-get -qq update </dev/null
DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends /tmp/stepscope.deb </dev/null >/dev/null
useradd --create-home visitor
su - visitor -c 'stepscope compare /tmp/first /tmp/second && stepscope report /tmp/first /tmp/second -o report.pdf &&
    test -s report.pdf && stepscope record -- python3 -c pass && stepscope doctor' </dev/null
apt-get -qq purge -y stepscope </dev/null >/dev/null
test ! -e /usr/lib/stepscope
INSIDE
echo "The package works with its declared dependencies alone."
