#!/bin/sh
# SPDX-License-Identifier: MIT
# Starts the KVM guest, on its host. The guest writes to the host's console.
set -eu
read -r cpus memory < /guest/size
modprobe kvm_amd
qemu-system-x86_64 -nodefaults -no-reboot -daemonize -pidfile /run/guest.pid -display none \
	-accel kvm -machine q35,smm=off,sata=off -cpu host -smp "$cpus" -m "$memory" \
	-drive if=virtio,format=raw,cache=none,cache.no-flush=on,file=/dev/vdc \
	-drive if=virtio,format=raw,cache=none,cache.no-flush=on,file=/dev/vdd \
	-kernel /guest/vmlinuz -initrd /guest/initrd -append "$(cat /guest/cmdline)" \
	-chardev file,id=console,path=/dev/console,append=on -serial chardev:console \
	-netdev user,id=ssh,restrict=on,ipv6=off,hostfwd=tcp::2222-:22 \
	-device virtio-net-pci,netdev=ssh,romfile= -device virtio-rng-pci \
	-audiodev none,id=silence -device qemu-xhci -device usb-audio,audiodev=silence
