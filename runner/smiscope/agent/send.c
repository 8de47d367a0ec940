// SPDX-License-Identifier: MIT
/*
 * The command `send` hands the client the files of a trial that is under way. A shell would start
 * programs for that, and on a kernel without full preemption each start delays the workload.
 *
 * A line of input has fields "OFFSET PATH", with tabs between them. The line that answers it has
 * what each file holds from that offset on, in hexadecimal and followed by a comma, and then the
 * times on CLOCK_MONOTONIC and CLOCK_MONOTONIC_RAW. Only a plain file holds anything.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"

#define MAX_BYTES	(32 << 20)	/* Of one file, in one answer. */

static void send_file(const char *path, off_t offset)
{
	static unsigned char bytes[1 << 14];
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;
	ssize_t size;

	if (fd < 0)
		return;
	if (!fstat(fd, &status) && S_ISREG(status.st_mode) &&
	    (!offset || lseek(fd, offset, SEEK_SET) == offset)) {
		for (long sent = 0; sent < MAX_BYTES; sent += size) {
			if ((size = read(fd, bytes, sizeof(bytes))) <= 0)
				break;
			for (ssize_t n = 0; n < size; n++) {
				putchar_unlocked("0123456789abcdef"[bytes[n] >> 4]);
				putchar_unlocked("0123456789abcdef"[bytes[n] & 15]);
			}
		}
	}
	close(fd);
}

int send_command(const struct options *options)
{
	char *line = NULL, *path;
	size_t capacity = 0;

	(void)options;
	while (getline(&line, &capacity, stdin) > 0) {
		for (char *field = strtok(line, "\t\n"); field; field = strtok(NULL, "\t\n")) {
			off_t offset = strtol(field, &path, 10);

			if (*path == ' ')
				send_file(path + 1, offset);
			putchar(',');
		}
		printf("%lu %lu\n", now_ns(), clock_ns(CLOCK_MONOTONIC_RAW));
		flush_output();
	}
	return 0;
}
