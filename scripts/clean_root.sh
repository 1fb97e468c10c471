#!/usr/bin/env bash
# Runs a command as a new user would: in a clean Debian 12 root, in a clone of the last commit, as
# the user "newcomer", who may use sudo. The root is made on first use. It needs root and debootstrap.
#   sudo scripts/clean_root.sh ./run demo
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD/build/clean-root

if [[ ! -e $root/home/newcomer ]]; then
  debootstrap --variant=minbase --include=ca-certificates,git,sudo bookworm "$root" >/dev/null
  # It reaches package mirrors as this machine does.
  for setting in /etc/hosts /etc/pip.conf /usr/local/share/ca-certificates; do
    [[ ! -e $setting ]] || cp -rL --parents "$setting" "$root"
  done
  chroot "$root" update-ca-certificates >/dev/null
  echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/newcomer"
  chroot "$root" useradd --create-home --shell /bin/bash newcomer
fi

rm -rf "$root/home/newcomer/origin.git"
git clone --quiet --bare --no-hardlinks . "$root/home/newcomer/origin.git"
chroot "$root" chown -R newcomer: /home/newcomer/origin.git

# The mounts end with the command.
# shellcheck disable=SC2016
unshare --mount bash -euc '
  for folder in /proc /sys /dev; do mount --rbind "$folder" "$0$folder"; done
  exec chroot "$0" sudo -u newcomer env PIP_CERT=/etc/ssl/certs/ca-certificates.crt bash -euc "$@"
' "$root" '
  cd
  [[ -e triax ]] || git clone --quiet "file://$HOME/origin.git" triax
  cd triax
  git pull --quiet --ff-only
  "$@"
' bash "$@"
