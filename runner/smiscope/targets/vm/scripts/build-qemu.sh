#!/bin/sh
# SPDX-License-Identifier: MIT
# Builds /out/qemu-system-x86_64 from Debian's source, with only what our machine uses. Runs in
# the tree.
set -eu

mkdir -p /tmp/apt/lists/partial /tmp/qemu
sed -n 's/^deb /deb-src /p' /etc/apt/sources.list > /tmp/apt/sources.list
apt() {
	apt-get -q -o Debug::NoLocking=1 -o Dir::Etc::SourceList=/tmp/apt/sources.list \
		-o Dir::State::Lists=/tmp/apt/lists -o Dir::Cache=/tmp/apt "$@"
}
apt update
apt source --download-only --tar-only qemu
tar -xf qemu_*.orig.tar.* -C qemu --strip-components=1 --no-same-owner
cd qemu

# VMRUN delivers an injected interrupt at once, yet leaves it pending as an exception. When the
# exact clock next interrupts the emulation, the guest gets it a second time, and hangs.
# QEMU 10.0 and 11.1 both do that.
sed -i '/case SVM_EVTINJ_TYPE_INTR:/,/break;/ { /cs->exception_index = vector;/d }' \
	target/i386/tcg/system/svm_helper.c

for device in Q35 HPET VIRTIO_PCI VIRTIO_BLK VIRTIO_NET VIRTIO_RNG USB_XHCI_PCI USB_AUDIO; do
	echo "CONFIG_$device=y"
done > configs/devices/x86_64-softmmu/smiscope.mak
./configure --target-list=x86_64-softmmu --without-default-features --without-default-devices \
	--with-devices-x86_64=smiscope --enable-tcg --enable-slirp --enable-vvfat --enable-qcow1 \
	--disable-download --disable-install-blobs --disable-docs --disable-werror \
	--disable-debug-info --disable-fdt --audio-drv-list= \
	--firmwarepath=/usr/share/qemu:/usr/share/seabios
ninja -C build qemu-system-x86_64
strip -o /out/qemu-system-x86_64 build/qemu-system-x86_64
