#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause-Patent
#
# The build scripts share these functions. They need Debian 13 with ovmf, gcc, make, nasm, patch,
# uuid-dev, xz-utils and python3, but no root: EDK2 is fetched with private apt directories.

dxe_volume=7cb8bdc9-f8eb-4f34-aaea-3ee4af6516a1

# output_folder ARGS...: creates the folder that a script's argument names, and prints its path.
output_folder() {
    [ $# -eq 1 ] || { echo "usage: $0 OUTDIR" >&2 && exit 2; }
    mkdir -p "$1" && cd "$1" && pwd
}

private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$work/apt/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$work/apt/lists" -o Dir::Cache="$work/apt/cache" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# enter_edk2 PATTERN...: unpacks those folders of Debian's source, and builds the tools.
enter_edk2() {
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit

    echo "Fetching EDK2"
    mkdir -p apt/lists/partial apt/cache edk2
    sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >apt/sources.list
    private_apt update
    private_apt source --download-only --tar-only edk2 >/dev/null
    tar -xf edk2_*.orig.tar.* -C edk2 --strip-components=1 --no-same-owner --wildcards \
        --no-wildcards-match-slash "$@"

    export WORKSPACE="$work/edk2" PYTHON_COMMAND=python3
    export EDK_TOOLS_PATH="$WORKSPACE/BaseTools" CONF_PATH="$WORKSPACE/Conf"
    export PATH="$EDK_TOOLS_PATH/BinWrappers/PosixLike:$PATH"
    cd "$WORKSPACE" || exit

    echo "Building its tools"
    mkdir -p Conf BaseTools/Source/C/bin BaseTools/Source/C/libs
    for tool in Common GenFfs GenFw GenSec LzmaCompress; do
        make -s -j"$(nproc)" -C "BaseTools/Source/C/$tool" HOST_ARCH=X64
    done
    for name in build_rule target tools_def; do
        cp "BaseTools/Conf/$name.template" "Conf/$name.txt"
    done
    # MdePkg lists the headers of a submodule that Debian's source leaves out.
    mkdir -p MdePkg/Library/MipiSysTLib/mipisyst/library/include
}

build_quietly() {
    build -q -s -a X64 -t GCC5 -b RELEASE -n "$(nproc)" "$@" >build.log 2>&1 ||
        { cat build.log >&2 && exit 1; }
}

# pack_driver PLATFORM INF FFS: makes a firmware file of a driver that has been built.
pack_driver() {
    module=Build/$1/RELEASE_GCC5/X64/${2%.inf}/OUTPUT/$(basename "$2" .inf)
    guid=$(sed -n 's/ *FILE_GUID *= *\([-0-9a-fA-F]*\).*/\1/p' "$2")
    GenSec -s EFI_SECTION_SMM_DEPEX -o depex.sec "$module.depex"
    GenSec -s EFI_SECTION_PE32 -o image.sec "$module.efi"
    GenFfs -t EFI_FV_FILETYPE_SMM -g "$guid" -o "$3" -i depex.sec -i image.sec
}

# add_package FOLDER OUTDIR: builds the package's drivers, and adds them to OVMF_CODE.fd.
add_package() {
    package=$(basename "$1")
    cp -R "$1" .
    chmod -R u+w "$package"
    build_quietly -p "$package/$package.dsc"
    for inf in "$package"/*/*.inf; do
        file=$2/$(basename "$inf" .inf).ffs
        pack_driver "$package" "$inf" "$file"
        FMMT -a OVMF_CODE.fd $dxe_volume "$file" changed.fd
        mv changed.fd OVMF_CODE.fd
    done
}

save_images() {
    cp OVMF_CODE.fd "$1"
    # This variable store has no keys, so Secure Boot stays off.
    cp /usr/share/OVMF/OVMF_VARS_4M.fd "$1/OVMF_VARS.fd"
}
