#!/bin/sh
# SPDX-License-Identifier: MIT
# Starts the Xen guest, in dom0. The guest writes to dom0's console.
set -eu
read -r cpus memory < /guest/size

if [ ! -d /xen ]; then
	mkdir -p /xen /run/xen /run/xenstored /var/lib/xen /var/lib/xenstored /var/log/xen/console
	mount -t ext4 -o ro /dev/vde /xen
	modprobe -a overlay bridge xenfs xen-evtchn xen-gntdev xen-gntalloc xen-blkback xen-netback
	mount -t overlay -o lowerdir=/xen/usr:/usr xen /usr
	mount -t xenfs xenfs /proc/xen
	cp -R /xen/etc/xen /etc
	tools=$(echo /usr/lib/xen-[0-9]*/bin)
	"$tools/xenstored" --pid-file /run/xenstored.pid
	"$tools/xen-init-dom0"
	"$tools/xenconsoled" --log=guest

	ip address flush dev eth0
	ip link add xenbr0 address "$(cat /sys/class/net/eth0/address)" type bridge
	ip link set eth0 master xenbr0
	ip address add 10.0.2.15/24 dev xenbr0
	ip link set xenbr0 up

	: > /var/log/xen/console/guest-guest.log
	setsid tail -f /var/log/xen/console/guest-guest.log > /dev/console &
fi

cat > /guest/xl.cfg << END
name = "guest"
type = "hvm"
vcpus = $cpus
memory = $memory
kernel = "/guest/vmlinuz"
ramdisk = "/guest/initrd"
cmdline = "$(sed 's/["\\]/\\&/g' /guest/cmdline)"
disk = ["vdev=xvda,format=raw,backendtype=phy,target=/dev/vdc",
	"vdev=xvdb,format=raw,backendtype=phy,target=/dev/vdd"]
vif = ["bridge=xenbr0,type=vif"]
vga = "none"
vnc = 0
on_reboot = "destroy"
END
xl create /guest/xl.cfg
