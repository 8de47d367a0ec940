#!/bin/sh
# SPDX-License-Identifier: MIT
# pack-kernel.sh: makes /out/{vmlinuz,initrd,disk.img,release} from /kernel. Runs in the tree.
set -eu

set -- /kernel/usr/lib/modules/*
if [ $# != 1 ] || [ ! -d "$1" ]; then
	echo "Expected the modules of exactly one kernel, and found: $*" >&2
	exit 1
fi
release=${1##*/}
if [ ! -L "$1/build" ] && [ ! -d "$1/build" ]; then
	echo "Linux $release comes without headers; add its linux-headers package." >&2
	exit 1
fi
echo "$release" > /out/release
[ -e "/kernel/boot/vmlinuz-$release" ] || cp "$1"/vmlinuz* "/kernel/boot/vmlinuz-$release"
[ -e "/kernel/boot/config-$release" ] || cp "$1/build/.config" "/kernel/boot/config-$release"
cp "/kernel/boot/vmlinuz-$release" /out/vmlinuz
depmod -b /kernel "$release"

mkdir -p /tmp/initrd/bin /tmp/initrd/modules
cd /tmp/initrd
cp /usr/bin/busybox bin/
# ext4 asks for crc32c only when it mounts, so that is no listed dependency.
for module in crc32c_generic virtio_pci virtio_blk virtio_net virtio_rng ext4 \
	xen-blkfront xen-netfront; do
	modprobe -d /kernel -S "$release" --show-depends "$module" 2> /dev/null || true
done | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r path; do
	name=${path##*/}
	case $name in
	*.xz) xzcat "$path" ;;
	*.zst) zstdcat "$path" ;;
	*) zcat -f "$path" ;;
	esac > "modules/${name%%.*}"
	echo "${name%%.*}" >> modules/order
done
find . | cpio --quiet -o -H newc > /out/initrd

megabytes=$(du -sm /kernel | cut -f1)
mke2fs -q -t ext4 -O ^has_journal -i 8192 -d /kernel /out/disk.img "$((megabytes * 2 + 256))M"
