#!/bin/sh
# Where no registry can be reached: write a base image's files, Debian 12 with its Python 3.11, to
# the tar file $1. It needs root and debootstrap.
set -eu
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$root" \
    ${DEBIAN_MIRROR:-}
# What debootstrap took from this machine, and what Debian's slim images leave out too.
for name in etc/resolv.conf etc/hostname etc/apt/sources.list; do : >"$root/$name"; done
rm -rf "$root"/var/cache/apt/* "$root"/var/lib/apt/lists/* "$root"/var/log/*.log \
    "$root"/usr/share/locale/* "$root"/usr/share/man/* "$root"/usr/share/info/*
tar --create --numeric-owner --one-file-system --exclude='./dev/*' -f "$1.part" -C "$root" .
mv "$1.part" "$1"
