// SPDX-License-Identifier: MIT
/*
 * Asks nginx for /page on a schedule, over connections that are kept alive. A request is timed from
 * when it was due to its answer's last byte, so one that waits for a connection, or for this very
 * machine to come out of SMM, is counted as late as a user would find it.
 *
 * Usage: http ADDRESS PORT CONNECTIONS RATE REQUESTS
 */
#define _GNU_SOURCE
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "schedule.h"

#define SILENCE_NS (120 * NS_PER_S) /* Outlasts the longest SMI. */
#define LONGEST_TURN_NS (NS_PER_S / 10)
#define REQUEST "GET /page HTTP/1.1\r\nHost: smiscope\r\n\r\n"

struct connection {
	bool busy;
	uint64_t request;
	char head[1024];
	size_t head_bytes;
	int64_t body_left; /* Negative until the head is whole. */
};

static struct schedule requests;
static struct connection *connections;
static struct pollfd *sockets;
static int connection_count;
static uint64_t sent, answered;

static int connect_to(const char *address, const char *port)
{
	struct addrinfo wanted = { .ai_socktype = SOCK_STREAM }, *found;
	int fault = getaddrinfo(address, port, &wanted, &found), on = 1, fd;

	if (fault)
		errx(1, "%s: %s", address, gai_strerror(fault));
	fd = socket(found->ai_family, SOCK_STREAM, 0);
	if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen))
		err(1, "cannot connect to %s port %s", address, port);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	freeaddrinfo(found);
	return fd;
}

static void ask(int number, uint64_t request)
{
	struct connection *connection = &connections[number];

	connection->busy = true;
	connection->request = request;
	connection->head_bytes = 0;
	connection->body_left = -1;
	if (send(sockets[number].fd, REQUEST, strlen(REQUEST), MSG_NOSIGNAL) != strlen(REQUEST))
		err(1, "cannot send a request");
}

static void take_head(struct connection *connection)
{
	static const char label[] = "\r\nContent-Length:";
	char *end = strstr(connection->head, "\r\n\r\n"), *length;

	if (!end)
		return;
	length = strcasestr(connection->head, label);
	if (strncmp(connection->head, "HTTP/1.1 200", 12) || !length)
		errx(1, "nginx answered with an error, not the page; see server.txt");
	connection->body_left = atoll(length + strlen(label)) -
				(connection->head + connection->head_bytes - (end + 4));
}

/* Reads what has come, and says whether that completes the answer. */
static bool receive(int number)
{
	struct connection *connection = &connections[number];
	size_t room = sizeof(connection->head) - 1 - connection->head_bytes;
	bool in_head = connection->body_left < 0;
	/* With MSG_TRUNC, TCP throws the bytes away without copying them. */
	ssize_t got = in_head ?
		recv(sockets[number].fd, connection->head + connection->head_bytes, room, 0) :
		recv(sockets[number].fd, NULL, connection->body_left, MSG_TRUNC);

	if (got <= 0 || !connection->busy)
		errx(1, "nginx broke off a connection; see server.txt");
	if (in_head) {
		connection->head_bytes += got;
		connection->head[connection->head_bytes] = '\0';
		take_head(connection);
	} else {
		connection->body_left -= got;
	}
	connection->busy = connection->body_left != 0;
	return !connection->busy;
}

/* Sends what is due, then waits for an answer or for the next request's time. */
static void take_turn(void)
{
	uint64_t now = now_ns(), wait_ns = SILENCE_NS;
	bool scheduled = false;

	for (int i = 0; i < connection_count && sent < requests.count && !scheduled; i++) {
		if (connections[i].busy)
			continue;
		scheduled = due_ns(&requests, sent) > now;
		if (!scheduled)
			ask(i, sent++);
	}
	if (scheduled) {
		now = now_ns();
		wait_ns = due_ns(&requests, sent) > now ? due_ns(&requests, sent) - now : 0;
	}

	struct timespec wait = as_timespec(wait_ns);
	int ready = ppoll(sockets, connection_count, &wait, NULL);

	if (ready < 0 && errno != EINTR)
		err(1, "ppoll");
	if (!ready && !scheduled)
		errx(1, "nginx has not answered for two minutes");
	for (int i = 0; i < connection_count && ready > 0; i++)
		if (sockets[i].revents && receive(i)) {
			finish_event(&requests, connections[i].request, now_ns());
			answered++;
		}
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(2, "usage: http ADDRESS PORT CONNECTIONS RATE REQUESTS");

	connection_count = atoi(argv[3]);
	requests = new_schedule(strtoull(argv[5], NULL, 10), NS_PER_S / atof(argv[4]));
	connections = calloc(connection_count, sizeof(*connections));
	sockets = calloc(connection_count, sizeof(*sockets));
	if (!connections || !sockets)
		err(1, "calloc");
	/* The server is new in each trial, so each connection's first answer is slow. */
	for (int i = 0; i < connection_count; i++) {
		sockets[i] = (struct pollfd){ connect_to(argv[1], argv[2]), POLLIN, 0 };
		ask(i, 0);
		while (!receive(i))
			;
	}

	fputs("begin\n", stderr);
	requests.start_ns = now_ns();

	/* Overtime is the work after the last request was due. A long pause must not use it up. */
	uint64_t last_due_ns = due_ns(&requests, requests.count - 1), now = requests.start_ns;
	uint64_t overtime_ns = 0, most_overtime_ns = last_due_ns - requests.start_ns + NS_PER_S;

	while (answered < requests.count && overtime_ns < most_overtime_ns) {
		take_turn();

		uint64_t turn_ns = now_ns() - now;

		if (now > last_due_ns)
			overtime_ns += turn_ns < LONGEST_TURN_NS ? turn_ns : LONGEST_TURN_NS;
		now += turn_ns;
	}
	fputs("end\n", stderr);

	for (uint64_t request = 0; request < requests.count; request++)
		if (requests.latency_ns[request] == UINT64_MAX)
			finish_event(&requests, request, now);
	save_latencies(&requests);
	printf("answered: %" PRIu64 "\nscheduled_ns: %" PRIu64 "\nelapsed_ns: %" PRIu64 "\n", answered,
	       last_due_ns - requests.start_ns, now - requests.start_ns);
	return 0;
}
