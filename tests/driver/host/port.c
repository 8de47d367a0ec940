// SPDX-License-Identifier: MIT
/*
 * Runs in the VM. Prints a 32-bit port, or flips some of its bits.
 * /dev/port works byte by byte, which QEMU's SMI_EN ignores.
 *
 * Usage: port ADDRESS [BITS]
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/io.h>

int main(int argc, char **argv)
{
	unsigned short port = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;

	if (!port || ioperm(port, 4, 1))
		return 1;
	if (argc > 2)
		outl(inl(port) ^ strtoul(argv[2], NULL, 0), port);
	else
		printf("%08x\n", inl(port));
	return 0;
}
