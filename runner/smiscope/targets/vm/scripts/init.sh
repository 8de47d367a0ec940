#!/bin/busybox sh
# SPDX-License-Identifier: MIT
# shellcheck shell=dash
# The guest's first process: mounts the two disks and lays this boot's files over the tree.
set -e
/bin/busybox --install -s /bin
mkdir -p /dev /new
mount -t devtmpfs dev /dev
if [ -e /modules/order ]; then
	# A module for a CPU feature or a hypervisor that is absent refuses to load.
	while read -r module; do insmod "/modules/$module" 2> /dev/null || true; done < /modules/order
fi
disk=/dev/vd
[ ! -b /dev/xvdb ] || disk=/dev/xvd
if [ ! -b ${disk}b ]; then
	echo "smiscope: no disk. The kernel needs VIRTIO_PCI, VIRTIO_BLK, VIRTIO_NET and EXT4_FS."
	exit 1
fi
mount -t ext4 -o noatime ${disk}a /new
mount -t ext4 -o noatime ${disk}b /new/kernel
tar -c -C /overlay . | tar -x -C /new
mount --move /dev /new/dev
exec switch_root /new /bin/sh /start.sh
