// SPDX-License-Identifier: MIT
/*
 * The agent does what must be done on a target in machine code, where there may be no compiler.
 * It only ever reads the SMI counter. This file has its command line.
 */
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "commands.h"

#define MAX_TIME_NS	(400 * 86400 * NS_PER_S)
#define MIN_PERIOD_NS	(50 * NS_PER_US)
#define MAX_PERIOD_NS	(100 * NS_PER_MS)

static const char usage[] =
	"Usage: smiscope-agent COMMAND [OPTION]...\n"
	"\n"
	"Commands:\n"
	"  spin     Time the machine's pauses with a busy loop, and say which were SMIs.\n"
	"  sample   Record SMIs with a timer on one CPU, and estimate the time in SMM.\n"
	"  count    Print the SMI counter of each CPU once in every interval.\n"
	"  trace    Print each hit of the kprobe events given as ID,OFFSET.\n"
	"  clock    Answer each byte of input with the time.\n"
	"  send     Answer each line of input with parts of the files that it names.\n"
	"  wakeups  Run the cyclictest that follows --, and keep its histogram and worst wake-ups.\n"
	"\n"
	"Options:\n"
	"  --cpus LIST         The CPUs, such as 0-3,8. The default is the current one.\n"
	"                      The sampler takes the first that is not isolated.\n"
	"  --duration TIME     How long to measure, such as 500ms or 2h (60s).\n"
	"  --interval TIME     How often to print (1s).\n"
	"  --period TIME       How often to sample, from 50us to 100ms (1ms).\n"
	"  --threshold TIME    The shortest pause kept, unless it is an SMI (10us).\n"
	"  --cycle TIME        The time between the wake-ups of cyclictest.\n"
	"  --deadline TIME     A wake-up that is later than this is late.\n"
	"  --until-eof         End early when standard input ends.\n"
	"  --on-input          Count for each byte of input, until that ends.\n"
	"  --notify-parent     Send SIGUSR1 to the parent once the measurement has begun.\n"
	"  --hardware          This is no virtual machine, so a count of 0 can be trusted.\n"
	"  --msr-folder DIR    Read the counter only from the files DIR/CPU/msr.\n"
	"  --counter-optional  Trace even if perf has no SMI counter.\n"
	"  --help, --version\n";

static const struct {
	const char *name;
	int (*run)(const struct options *options);
} commands[] = {
	{ "spin", spin_command },
	{ "sample", sample_command },
	{ "count", count_command },
	{ "trace", trace_command },
	{ "clock", clock_command },
	{ "send", send_command },
	{ "wakeups", wakeups_command },
};

static struct options options;

static _Noreturn void refuse(const char *text, const char *wanted)
{
	fprintf(stderr, "'%s' is not %s. --help shows the usage.\n", text, wanted);
	exit(2);
}

static u64 parse_time(const char *text)
{
	static const struct {
		const char *name;
		u64 ns;
	} units[] = {
		{ "ns", 1 }, { "us", NS_PER_US }, { "ms", NS_PER_MS }, { "s", NS_PER_S },
		{ "m", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S }, { "d", 86400 * NS_PER_S },
	};
	char *unit;
	u64 number = strtoul(text, &unit, 10);

	for (size_t n = 0; n < ARRAY_SIZE(units); n++)
		if (!strcmp(unit, units[n].name) && number && number <= MAX_TIME_NS / units[n].ns)
			return number * units[n].ns;
	refuse(text, "a whole number with a unit, such as 500ms, from 1ns to 400d");
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "cpus", required_argument, NULL, 'c' },
		{ "duration", required_argument, NULL, 'd' },
		{ "interval", required_argument, NULL, 'i' },
		{ "period", required_argument, NULL, 'p' },
		{ "threshold", required_argument, NULL, 't' },
		{ "cycle", required_argument, NULL, 'y' },
		{ "deadline", required_argument, NULL, 'l' },
		{ "msr-folder", required_argument, NULL, 'm' },
		{ "until-eof", no_argument, &options.until_eof, true },
		{ "on-input", no_argument, &options.on_input, true },
		{ "notify-parent", no_argument, &options.notify_parent, true },
		{ "hardware", no_argument, &options.hardware, true },
		{ "counter-optional", no_argument, &options.counter_optional, true },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};
	static char current_cpu[16];
	int letter;

	snprintf(current_cpu, sizeof(current_cpu), "%d", MAX(sched_getcpu(), 0));
	options.cpu_list = current_cpu;
	options.duration_ns = 60 * NS_PER_S;
	options.interval_ns = NS_PER_S;
	options.period_ns = NS_PER_MS;
	options.threshold_ns = 10 * NS_PER_US;
	while ((letter = getopt_long(argc, argv, "h", known, NULL)) != -1) {
		switch (letter) {
		case 'c':
			options.cpu_list = optarg;
			break;
		case 'd':
			options.duration_ns = parse_time(optarg);
			break;
		case 'i':
			options.interval_ns = parse_time(optarg);
			break;
		case 'p':
			options.period_ns = parse_time(optarg);
			if (options.period_ns < MIN_PERIOD_NS || options.period_ns > MAX_PERIOD_NS)
				refuse(optarg, "a period from 50us to 100ms");
			break;
		case 't':
			options.threshold_ns = parse_time(optarg);
			break;
		case 'y':
			options.cycle_ns = parse_time(optarg);
			break;
		case 'l':
			options.deadline_ns = parse_time(optarg);
			break;
		case 'm':
			options.msr_folder = optarg;
			break;
		case 'h':
		case 'v':
			fputs(letter == 'h' ? usage : "smiscope agent " SOURCES "\n", stdout);
			exit(0);
		case '?':
			exit(2);
		}
	}
	options.cpu_count = parse_cpu_list(options.cpu_list, options.cpus);
	if (!options.cpu_count)
		refuse(options.cpu_list, "a list of CPUs such as 0-3,8");
	options.operands = argv + optind + 1;
}

int main(int argc, char **argv)
{
	static char output[1 << 16];
	struct rlimit files;

	prctl(PR_SET_NAME, "smiscope-agent");
	setvbuf(stdout, output, _IOFBF, sizeof(output));
	parse_options(argc, argv);
	/* Each CPU needs descriptors of its own. */
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit) { files.rlim_max, files.rlim_max });
	if (optind == argc) {
		fputs(usage, stderr);
		return 2;
	}
	for (size_t n = 0; n < ARRAY_SIZE(commands); n++) {
		if (strcmp(argv[optind], commands[n].name))
			continue;
		if (*options.operands && commands[n].run != trace_command &&
		    commands[n].run != wakeups_command)
			refuse(*options.operands, "an option");
		return commands[n].run(&options);
	}
	refuse(argv[optind], "a command");
}
