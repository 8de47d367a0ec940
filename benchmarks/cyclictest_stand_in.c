// SPDX-License-Identifier: MIT
/*
 * A stand-in for cyclictest --verbose --nsecs, which prints hours of wake-ups in seconds.
 *
 * Usage: cyclictest_stand_in EVERY SPREAD_NS STALL_S --interval=US ...
 *
 * Every EVERYth wake-up is late by 60 us and a seeded part of SPREAD_NS. The others take 5 us. Once,
 * the output stands still for STALL_S. The time of each late wake-up goes to truth.txt, if it exists.
 * Each block of output has a head with the time at which it is to arrive. With -DCLOCK, this file
 * is instead the agent's read and now_ns, which take the time from those heads.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define START_NS 1000000000000UL
#define BLOCK 2048

struct block {
	uint64_t arrives_ns, size;
	char text[BLOCK - 16];
};

#ifdef CLOCK
static uint64_t time_ns = START_NS - 300000000;

ssize_t __real_read(int fd, void *buffer, size_t size);

uint64_t __wrap_now_ns(void)
{
	return time_ns;
}

ssize_t __wrap_read(int fd, void *buffer, size_t size)
{
	struct block block;

	if (size < BLOCK || __real_read(fd, &block, BLOCK) != BLOCK)
		return 0;
	time_ns = block.arrives_ns;
	memcpy(buffer, block.text, block.size);
	return block.size;
}
#else
static char *put_number(char *at, uint64_t number, char end)
{
	char digits[20];
	int count = 0;

	do
		digits[count++] = '0' + number % 10;
	while (number /= 10);
	for (int pad = count; pad < 8; pad++)
		*at++ = ' ';
	while (count)
		*at++ = digits[--count];
	*at++ = end;
	return at;
}

int main(int argc, char **argv)
{
	uint64_t every = atol(argv[1]), spread_ns = atol(argv[2]), stall_ns = atol(argv[3]) * 1000000000;
	uint64_t interval_ns = 0, due_ns = START_NS, seed = 1;
	FILE *truth = fopen("truth.txt", "r+");
	struct block block = { 0 };

	for (int n = 4; n < argc; n++)
		if (!strncmp(argv[n], "--interval=", 11))
			interval_ns = atol(argv[n] + 11) * 1000;
	if (truth)
		setlinebuf(truth);
	due_ns += interval_ns;
	for (uint64_t cycle = 0;; cycle++) {
		uint64_t latency_ns = 5000, woke_ns;
		char *at = block.text + block.size;

		if (cycle % every == every - 1) {
			seed = seed * 6364136223846793005UL + 1442695040888963407UL;
			latency_ns = 60000 + (seed >> 33) % spread_ns;
			if (truth)
				fprintf(truth, "%lu %lu\n", due_ns, latency_ns / 1000);
		}
		woke_ns = due_ns + latency_ns;
		at = put_number(put_number(put_number(at, 0, ':'), cycle, ':'), latency_ns, '\n');
		block.size = at - block.text;
		do
			due_ns += interval_ns;
		while (woke_ns > due_ns);
		if (block.size > sizeof(block.text) - 64) {
			uint64_t arrives_ns = woke_ns + 3000000 + (cycle > 1000 ? stall_ns : 0);

			stall_ns = cycle > 1000 ? 0 : stall_ns;
			block.arrives_ns = arrives_ns > block.arrives_ns ? arrives_ns : block.arrives_ns;
			if (write(1, &block, BLOCK) != BLOCK)
				return 0;
			block.size = 0;
		}
	}
}
#endif
