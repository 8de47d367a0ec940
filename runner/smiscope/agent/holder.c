// SPDX-License-Identifier: MIT
/*
 * Under PREEMPT_RT the last close of a perf event waits for RCU, unkillably, and RCU waits for a
 * thread on each CPU, which a polling real-time task may never let run. So a sleeping child, the
 * holder, shares the events. It outlives the agent however that ends, and exits once RCU runs.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common.h"
#include "holder.h"

#define LOOKS		10
#define LOOK_EVERY_NS	(37 * NS_PER_MS)
/* Descriptors that a shell has passed on lie below this. */
#define MAX_INHERITED	256

static bool is_preempt_rt(void)
{
	struct utsname system;

	return !uname(&system) && strstr(system.version, "PREEMPT_RT");
}

static bool is_runnable_rcu_thread(const char *pid)
{
	char path[sizeof("/proc//stat") + NAME_MAX], stat[64] = "";
	bool was_read;
	int fd;

	snprintf(path, sizeof(path), "/proc/%s/stat", pid);
	fd = open(path, O_RDONLY);
	was_read = read(fd, stat, sizeof(stat) - 1) > 0;
	close(fd);
	return was_read && strstr(stat, " (rcu") && strstr(stat, ") R ");
}

bool rcu_is_starved(void)
{
	DIR *processes = is_preempt_rt() ? opendir("/proc") : NULL;
	struct dirent *entry;
	int looks = 0;

	if (!processes)
		return false;
	while (looks < LOOKS && (entry = readdir(processes)))
		for (looks = 0; looks < LOOKS && is_runnable_rcu_thread(entry->d_name); looks++)
			sleep_ns(LOOK_EVERY_NS);
	closedir(processes);
	return looks == LOOKS;
}

void hold_perf_events(void)
{
	int ends[2];
	u64 id;

	if (!is_preempt_rt() || pipe(ends))
		return;
	if (fork()) {
		close(ends[0]);
		return;
	}
	prctl(PR_SET_NAME, "smiscope-holder");
	setsid();
	close(ends[1]);
	for (int fd = 0; fd < MAX_INHERITED; fd++)
		if (fd != ends[0] && ioctl(fd, PERF_EVENT_IOC_ID, &id))
			close(fd);
	/* Nothing is ever written, so this returns when the agent has ended. */
	while (read(ends[0], &id, 1) > 0)
		;
	for (int fd = 0; fd < MAX_INHERITED; fd++)
		ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	while (rcu_is_starved())
		sleep_ns(5 * NS_PER_S);
	_exit(0);
}
