#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause-Patent
#
# Builds OVMF as build-ovmf.sh does, but adds the Inspector and lets SMM reach all of the memory.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=firmware/edk2.sh
. "$here/edk2.sh"
out=$(output_folder "$@")

enter_edk2 '*'
# The CPU driver must be the one in Debian's image, and number its dynamic PCDs as that does.
(cd .. && private_apt source --download-only --diff-only edk2 >/dev/null)
tar -xf ../edk2_*.debian.tar.* --no-same-owner
while read -r name; do
    patch -s --binary -p1 <"debian/patches/$name"
done <debian/patches/series
cp BaseTools/Conf/tools_def.template Conf/tools_def.txt

echo "Lifting the restriction on SMM's memory"
cpu=UefiCpuPkg/PiSmmCpuDxeSmm/PiSmmCpuDxeSmm.inf
build_quietly -p OvmfPkg/OvmfPkgX64.dsc -m $cpu -DFD_SIZE_4MB -DSMM_REQUIRE=TRUE \
    -DSECURE_BOOT_ENABLE=TRUE -DBUILD_SHELL=FALSE -DTPM2_ENABLE=TRUE -DCC_MEASUREMENT_ENABLE=TRUE \
    -DNETWORK_HTTP_BOOT_ENABLE=TRUE -DNETWORK_IP6_ENABLE=TRUE -DNETWORK_TLS_ENABLE \
    --pcd PcdUninstallMemAttrProtocol=TRUE --pcd PcdCpuSmmRestrictedMemoryAccess=FALSE
pack_driver OvmfX64 $cpu cpu.ffs
FMMT -r /usr/share/OVMF/OVMF_CODE_4M.secboot.fd "$dxe_volume" PiSmmCpuDxeSmm cpu.ffs OVMF_CODE.fd

echo "Adding the handler and the Inspector to OVMF"
add_package "$here/SmiDelayPkg" "$out"
add_package "$here/RimmPkg" "$out"
save_images "$out"
