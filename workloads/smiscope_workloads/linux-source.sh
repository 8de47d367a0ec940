#!/bin/sh
# SPDX-License-Identifier: MIT
# Puts the distribution's Linux source in out/. With no arguments that is the whole tarball.
# Given objects, it is only the files that they need and a Makefile of kbuild's own commands,
# which an emulator can build without unpacking or configuring anything.
set -eu

fetch() {
    for installed in /usr/src/linux-source-*.tar.xz; do :; done
    if [ -f "$installed" ]; then
        cp "$installed" linux.tar.xz
    elif command -v apt-get >/dev/null; then
        package=$(apt-cache depends linux-source | grep -om 1 'linux-source-[0-9.]*')
        apt-get download "$package"
        # Debian packs it with xz and Ubuntu with bzip2; tar tells them apart by content.
        dpkg-deb --extract linux-source-*.deb package
        mv "$(find package -type f -name 'linux-source-*.tar.*')" linux.tar.xz
    else
        dnf download --source kernel
        rpm2cpio kernel-*.src.rpm | cpio --extract --to-stdout 'linux-*.tar.xz' >linux.tar.xz
    fi
}

trap '[ -s linux.tar.xz ] || [ -s out/linux.tar ] ||
    echo "No Linux source could be fetched. Name a tree or tarball with the key source." >&2' EXIT
fetch
if [ $# = 0 ]; then
    mv linux.tar.xz out/linux.tar
    exit
fi

mkdir linux
tar -xf linux.tar.xz -C linux --strip-components=1
make -s -C linux tinyconfig >/dev/null
make -s -C linux -j "$(nproc)" "$@"

printf 'all: %s\nclean:\n\trm -f %s\n' "$*" "$*" >Makefile
for object; do
    # kbuild's record of an object: its command, then each file that the compiler read.
    record=linux/$(dirname "$object")/.$(basename "$object").cmd
    printf '%s:\n\t@%s -pipe\n' "$object" "$(sed -n '1s/^[^=]*= *//p' "$record")" >>Makefile
    echo "${object%.o}.c"
    sed -n 's/^  \([^ $]*\) \\$/\1/p' "$record"
done >needed
mv Makefile linux/Makefile
printf '%s\n' Makefile include/generated/autoconf.h >>needed # Records leave the latter out.
sort -u needed | sed 's,^,linux/,' | tar -cf out/linux.tar -T -
rm -r linux
