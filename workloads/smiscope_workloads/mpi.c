// SPDX-License-Identifier: MIT
/*
 * Repeats one MPI operation for a set time. Rank 0 keeps the clock, and after each batch tells
 * the others whether to go on. Every run ends with a check of the data that arrived.
 *
 * Usage: mpi ring|barrier|allreduce|alltoall SECONDS BYTES
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Fixed, so that the broadcasts take the same share of the work under every load. */
#define BATCH 32

static int rank, ranks, bytes;
static unsigned char *sent, *received;

static void ring(void)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

	if (rank == 0)
		MPI_Send(sent, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD);
	MPI_Recv(received, bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank != 0)
		MPI_Send(received, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD);
}

static void barrier(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(void)
{
	MPI_Allreduce(sent, received, bytes, MPI_UNSIGNED_CHAR, MPI_MAX, MPI_COMM_WORLD);
}

static void alltoall(void)
{
	MPI_Alltoall(sent, bytes, MPI_BYTE, received, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static const struct test {
	const char *name;
	void (*operate)(void);
} tests[] = {
	{ "ring", ring },
	{ "barrier", barrier },
	{ "allreduce", allreduce },
	{ "alltoall", alltoall },
};

static void die(const char *reason)
{
	fprintf(stderr, "%s\n", reason);
	MPI_Abort(MPI_COMM_WORLD, 1);
	exit(1);
}

static void measure(void (*operate)(void), double length_s)
{
	double start_s, last_s, longest_s = 0;
	long operations = 0;
	int more = 1;

	operate(); /* Opens the connections. */
	MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
	barrier();
	if (rank == 0)
		fputs("begin\n", stderr);
	start_s = last_s = MPI_Wtime();
	while (more) {
		for (int done = 0; done < BATCH; done++, operations++) {
			operate();

			double now_s = MPI_Wtime();

			if (now_s - last_s > longest_s)
				longest_s = now_s - last_s;
			last_s = now_s;
		}
		more = last_s - start_s < length_s;
		MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD);
	}
	if (rank != 0)
		return;
	fputs("end\n", stderr);
	printf("ranks: %d\noperations: %ld\nelapsed_ns: %.0f\nlongest_ns: %.0f\n", ranks, operations,
	       (last_s - start_s) * 1e9, longest_s * 1e9);
}

int main(int argc, char **argv)
{
	void (*operate)(void) = NULL;
	size_t parts;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (size_t at = 0; argc == 4 && at < sizeof(tests) / sizeof(*tests); at++)
		if (!strcmp(argv[1], tests[at].name))
			operate = tests[at].operate;
	if (!operate || (bytes = atoi(argv[3])) < 1)
		die("usage: mpi ring|barrier|allreduce|alltoall SECONDS BYTES");
	if (ranks < 2)
		die("One rank has nobody to talk to. Raise `ranks`, or add a --peer.");

	parts = operate == alltoall ? ranks : 1;
	sent = calloc(parts, bytes);
	received = calloc(parts, bytes);
	if (!sent || !received)
		die("Out of memory. Lower `message_bytes`.");
	memset(sent, rank == 0, parts * bytes);

	measure(operate, atof(argv[2]));
	if (operate != barrier && received[bytes - 1] != 1)
		die("Rank 0's data did not arrive.");
	MPI_Finalize();
	return 0;
}
