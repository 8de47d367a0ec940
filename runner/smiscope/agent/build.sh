#!/bin/sh
# SPDX-License-Identifier: MIT
# usage: build.sh [OUTPUT]
# Compiles the agent. It is kept built, as neither the target nor the client may have a compiler.
# It holds the digest of its sources, and a test checks that they have not changed since.
set -eu
export LC_ALL=C
cd "$(dirname "$0")"
digest=$(cat ./*.[ch] | sha256sum | cut -c 1-16)
gcc -O2 -std=gnu11 -Wall -Wextra -Werror -ffreestanding -nostdlib -static -no-pie -fno-pie -s \
	-fno-stack-protector -fno-asynchronous-unwind-tables -fno-strict-aliasing \
	-fno-tree-loop-distribute-patterns -fcf-protection=none \
	-Wl,--build-id=none,-z,noexecstack,-z,noseparate-code \
	-DSOURCES="\"$digest\"" -o "${1:-agent.bin}" ./*.c
