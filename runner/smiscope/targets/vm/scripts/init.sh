#!/bin/busybox sh
# SPDX-License-Identifier: MIT
# shellcheck shell=dash
# The guest's first process: mounts the two disks and lays this boot's files over the tree.
set -e
/bin/busybox --install -s /bin
mkdir -p /dev /new
mount -t devtmpfs dev /dev
if [ -e /modules/order ]; then
	# A module for a CPU feature that is not emulated refuses to load, and is not needed.
	while read -r module; do insmod "/modules/$module" || true; done < /modules/order
fi
if [ ! -b /dev/vdb ]; then
	echo "smiscope: no disk. The kernel needs VIRTIO_PCI, VIRTIO_BLK, VIRTIO_NET and EXT4_FS."
	exit 1
fi
mount -t ext4 -o noatime /dev/vda /new
mount -t ext4 -o noatime /dev/vdb /new/kernel
tar -c -C /overlay . | tar -x -C /new
mount --move /dev /new/dev
exec switch_root /new /bin/sh /start.sh
