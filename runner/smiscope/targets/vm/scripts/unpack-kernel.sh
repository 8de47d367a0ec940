#!/bin/sh
# SPDX-License-Identifier: MIT
# unpack-kernel.sh KIND PATH...: lays a kernel out under /kernel as it would be under /.
# Runs in the tree.
set -eu
kind=$1
shift

mkdir -p /kernel/boot /kernel/usr/lib/modules /kernel/usr/src
ln -s usr/lib /kernel/lib

case $kind in
packages)
	for package; do
		dpkg-deb --fsys-tarfile "$package" |
			tar -x -C /kernel --keep-directory-symlink --no-same-owner
	done
	;;
built)
	release=$(cat "$1/include/config/kernel.release")
	cp "$1/arch/x86/boot/bzImage" "/kernel/boot/vmlinuz-$release"
	cp "$1/.config" "/kernel/boot/config-$release"
	make -s -C "$1" INSTALL_MOD_PATH=/kernel INSTALL_MOD_STRIP=1 DEPMOD=true modules_install
	;;
installed)
	image=$1 modules=$2 root=$3 release=${2##*/}
	cp "$image" "/kernel/boot/vmlinuz-$release"
	[ ! -e "$root/boot/config-$release" ] || cp "$root/boot/config-$release" /kernel/boot/
	cp -R "$modules" /kernel/usr/lib/modules/
	cd "$root"
	for part in usr/src/linux-*"${release%%-*}"* usr/src/kernels/"$release" usr/lib/linux-kbuild-*; do
		[ ! -d "$part" ] || cp -R --parents "$part" /kernel/
	done
	;;
esac
