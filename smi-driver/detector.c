// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/smidriver/detector: starts and stops the watchers, and shows their totals.
 * Everything here runs in process context.
 */
#include <linux/capability.h>
#include <linux/cpu.h>
#include <linux/jiffies.h>
#include <linux/ktime.h>
#include <linux/log2.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "clock.h"
#include "compat.h"
#include "counter.h"
#include "detector.h"
#include "detector_run.h"
#include "words.h"

/* Gaps that can wait for the reader: this many shared out, and at least so many per CPU. */
#define CAPACITY	131072U
#define LEAST_CAPACITY	4096U

enum { KEY_CPUS, KEY_TIMEOUT, KEY_WINDOW, KEY_THRESHOLD, KEY_INTERVAL, KEY_BATCH, KEY_COUNT };

static const struct smi_key keys[KEY_COUNT] = {
	[KEY_CPUS] = { "cpus", SMI_KEY_TEXT },
	[KEY_TIMEOUT] = { "timeout", SMI_KEY_TIME, NSEC_PER_MSEC, SMI_TIME_MAX_NS },
	[KEY_WINDOW] = { "window", SMI_KEY_TIME, 100 * NSEC_PER_USEC, 100 * NSEC_PER_MSEC },
	[KEY_THRESHOLD] = { "threshold", SMI_KEY_TIME, 2 * NSEC_PER_USEC, NSEC_PER_SEC },
	[KEY_INTERVAL] = { "interval", SMI_KEY_TIME, 10 * NSEC_PER_MSEC, 60 * NSEC_PER_SEC },
	[KEY_BATCH] = { "batch", SMI_KEY_NUMBER, 1, CAPACITY / 2 },
};

static const u64 defaults[KEY_COUNT] = {
	[KEY_TIMEOUT] = 60 * NSEC_PER_SEC,
	[KEY_WINDOW] = 10 * NSEC_PER_MSEC,
	[KEY_THRESHOLD] = 10 * NSEC_PER_USEC,
	[KEY_INTERVAL] = NSEC_PER_SEC,
	[KEY_BATCH] = 1,
};

DEFINE_MUTEX(smi_detector_lock);	/* guards the run and last_error */
DECLARE_WAIT_QUEUE_HEAD(smi_detector_news);
struct smi_detector_run smi_detector_run;

static struct smi_detector_run *const run = &smi_detector_run;
static struct smi_error last_error;
static struct proc_dir_entry *control_file, *gaps_file;

static void stop_watchers(void)
{
	unsigned int i;

	/* All at once first: stopping one takes up to a window, and there may be hundreds. */
	for (i = 0; i < run->count; i++)
		smi_watcher_end_soon(run->watchers[i]);
	for (i = 0; i < run->count; i++)
		smi_watcher_stop(run->watchers[i]);
	wake_up_interruptible(&smi_detector_news);
}

static void forget_run(void)
{
	while (run->count)
		smi_watcher_destroy(run->watchers[--run->count]);
	kfree(run->watchers);
	run->watchers = NULL;
	cpumask_clear(&run->cpus);
}

bool smi_detector_is_running(void)
{
	unsigned int i;

	if (ktime_get_ns() > run->end_ns)
		stop_watchers();
	for (i = 0; i < run->count; i++)
		if (smi_watcher_is_running(run->watchers[i]))
			return true;
	return false;
}

/*
 * SMIs are broadcast, so one watcher will do. The writer's last CPU is, as a rule, neither
 * in isolcpus nor CPU 0, which has the most other work. One in nohz_full has a task that
 * must not be disturbed, and is left alone unless the writer can run nowhere else.
 */
static unsigned int default_cpu(void)
{
	unsigned int cpu, last = cpumask_first(cpu_online_mask), ticking = nr_cpu_ids;

	for_each_cpu_and(cpu, current->cpus_ptr, cpu_online_mask) {
		last = cpu;
		if (housekeeping_cpu(cpu, HK_TYPE_TICK))
			ticking = cpu;
	}
	return ticking < nr_cpu_ids ? ticking : last;
}

static int choose_cpus(const struct smi_value *value, struct cpumask *cpus)
{
	if (!value->given) {
		cpumask_copy(cpus, cpumask_of(default_cpu()));
	} else if (!strcmp(value->text, "all")) {
		cpumask_copy(cpus, cpu_online_mask);
	} else if (cpulist_parse(value->text, cpus) || cpumask_empty(cpus) ||
		   !cpumask_subset(cpus, cpu_online_mask)) {
		return smi_refuse(&last_error, -EINVAL,
				  "cpus=%.32s is not a list of online CPUs; use all, or some of %*pbl",
				  value->text, cpumask_pr_args(cpu_online_mask));
	}
	return 0;
}

/* With cpus_read_lock() held. */
static int start_watchers(const struct cpumask *cpus, const struct smi_value *values)
{
	unsigned int count = cpumask_weight(cpus), cpu, i;

	forget_run();
	run->number++;
	run->settings = (struct smi_watch_settings) {
		.window_ns = values[KEY_WINDOW].number,
		.threshold_ns = values[KEY_THRESHOLD].number,
		.capacity = rounddown_pow_of_two(max(CAPACITY / count, LEAST_CAPACITY)),
		/* Crowd other tasks out only if they have somewhere to go. */
		.nice = count < num_online_cpus() ? MIN_NICE : 0,
		.reader = &smi_detector_news,
	};
	run->interval_jiffies = nsecs_to_jiffies(values[KEY_INTERVAL].number);
	run->batch = min_t(u64, values[KEY_BATCH].number, run->settings.capacity / 2);
	run->watchers = kcalloc(count, sizeof(*run->watchers), GFP_KERNEL);
	if (!run->watchers)
		goto no_memory;
	for_each_cpu(cpu, cpus) {
		run->watchers[run->count] = smi_watcher_create(cpu, &run->settings);
		if (!run->watchers[run->count])
			goto no_memory;
		run->count++;
	}
	cpumask_copy(&run->cpus, cpus);
	run->started_ns = ktime_get_ns();
	run->end_ns = run->started_ns + values[KEY_TIMEOUT].number;
	for (i = 0; i < count; i++)
		smi_watcher_start(run->watchers[i], run->end_ns);
	return 0;

no_memory:
	forget_run();
	return smi_refuse(&last_error, -ENOMEM, "out of memory; watch fewer CPUs");
}

static int start(char *words)
{
	static struct cpumask cpus;	/* Too large for the stack; the lock guards it. */
	struct smi_value values[KEY_COUNT];
	int err, key;

	err = smi_parse_words(words, keys, values, KEY_COUNT, &last_error);
	if (err)
		return err;
	if (smi_detector_is_running())
		return smi_refuse(&last_error, -EBUSY, "the detector is running; write stop first");
	for (key = 0; key < KEY_COUNT; key++)
		if (!values[key].given)
			values[key].number = defaults[key];

	stop_watchers();
	cpus_read_lock();
	err = choose_cpus(&values[KEY_CPUS], &cpus) ?: start_watchers(&cpus, values);
	cpus_read_unlock();
	return err;
}

static int obey(char *command)
{
	const char *verb = smi_next_word(&command) ?: "";

	if (!strcmp(verb, "start"))
		return start(command);
	if (strcmp(verb, "stop") || smi_next_word(&command))
		return smi_refuse(&last_error, -EINVAL,
				  "the command is unknown; write stop, or start and settings");
	stop_watchers();
	return 0;
}

static ssize_t control_write(struct file *file, const char __user *from, size_t size, loff_t *pos)
{
	char command[SMI_COMMAND_MAX];
	struct smi_error copy_error = {};
	int err;

	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_ADMIN))
		return -EPERM;
	err = smi_copy_command(command, from, size, &copy_error);
	if (mutex_lock_interruptible(&smi_detector_lock))
		return -ERESTARTSYS;
	last_error = copy_error;
	err = err ?: obey(command);
	mutex_unlock(&smi_detector_lock);
	return err ?: size;
}

static void take_larger(u64 *largest, const u64 *changing)
{
	*largest = max_t(u64, *largest, READ_ONCE(*changing));
}

/* The machine's figure is the largest of any CPU, as each sees the same broadcast SMIs. */
static struct smi_watch_totals machine_totals(void)
{
	struct smi_watch_totals all = {};
	unsigned int i;

	for (i = 0; i < run->count; i++) {
		const struct smi_watch_totals *one = &run->watchers[i]->totals;

		take_larger(&all.elapsed_ticks, &one->elapsed_ticks);
		take_larger(&all.watched_ticks, &one->watched_ticks);
		take_larger(&all.pass_ticks, &one->pass_ticks);
		take_larger(&all.gaps, &one->gaps);
		take_larger(&all.smi_max_ns, &one->smi_max_ns);
		take_larger(&all.other_max_ns, &one->other_max_ns);
		if (READ_ONCE(one->counted)) {
			all.counted = true;
			take_larger(&all.smi_count, &one->smi_count);
		}
		all.dropped += READ_ONCE(one->dropped);
	}
	return all;
}

void smi_detector_show_totals(struct seq_file *out, bool running, const char *between, char after)
{
	const struct smi_watch_totals all = machine_totals();
	const struct {
		const char *key;
		u64 value;
	} numbers[] = {
		{ "window_ns", run->settings.window_ns },
		{ "threshold_ns", run->settings.threshold_ns },
		{ "resolution_ns", smi_ticks_to_ns(all.pass_ticks) },
		{ "started_ns", run->started_ns },
		{ "elapsed_ns", smi_ticks_to_ns(all.elapsed_ticks) },
		{ "watched_ns", smi_ticks_to_ns(all.watched_ticks) },
		{ "gaps", all.gaps },
		{ "dropped", all.dropped },
		{ "smi_max_ns", all.smi_max_ns },
		{ "other_max_ns", all.other_max_ns },
	};
	size_t i;

	seq_printf(out, "state%s%s%c", between, running ? "running" : "stopped", after);
	seq_printf(out, "cpus%s%*pbl%c", between, cpumask_pr_args(&run->cpus), after);
	for (i = 0; i < ARRAY_SIZE(numbers); i++)
		seq_printf(out, "%s%s%llu%c", numbers[i].key, between, numbers[i].value, after);
	if (all.counted)
		seq_printf(out, "smi_count%s%llu\n", between, all.smi_count);
	else
		seq_printf(out, "smi_count%sunknown\n", between);
}

static int control_show(struct seq_file *out, void *unused)
{
	if (mutex_lock_interruptible(&smi_detector_lock))
		return -ERESTARTSYS;
	smi_detector_show_totals(out, smi_detector_is_running(), ": ", '\n');
	seq_printf(out, "counter: %s\n", smi_counter_source());
	seq_printf(out, "error: %s\n", last_error.text[0] ? last_error.text : "none");
	mutex_unlock(&smi_detector_lock);
	return 0;
}

static int control_open(struct inode *inode, struct file *file)
{
	return single_open(file, control_show, NULL);
}

static const struct proc_ops control_ops = {
	.proc_open = control_open,
	.proc_read = seq_read,
	.proc_write = control_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

void smi_detector_stop(void)
{
	mutex_lock(&smi_detector_lock);
	stop_watchers();
	mutex_unlock(&smi_detector_lock);
}

int smi_detector_init(struct proc_dir_entry *dir)
{
	int err = smi_watch_init();

	if (err)
		return err;
	gaps_file = smi_detector_create_gaps(dir);
	control_file = gaps_file ? proc_create("detector", 0600, dir, &control_ops) : NULL;
	if (control_file)
		return 0;
	smi_detector_exit();
	return -ENOMEM;
}

/* Removing a file waits for its readers, and a reader of gaps waits for the run to end. */
void smi_detector_exit(void)
{
	proc_remove(control_file);
	smi_detector_stop();
	proc_remove(gaps_file);
	forget_run();
	smi_watch_exit();
}
