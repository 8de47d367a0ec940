// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/smidriver/control and rate.
 *
 * A command is parsed and checked whole before anything changes, so a refused one leaves
 * the running generator as it was. Lock order: the CPU hotplug lock, then command_lock.
 */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/capability.h>
#include <linux/cpu.h>
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/mutex.h>
#include <linux/random.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "compat.h"
#include "control.h"
#include "engine.h"
#include "parse.h"

struct smi_caps smi_caps;

static char *max_duration = "2s";
module_param(max_duration, charp, 0444);
MODULE_PARM_DESC(max_duration, "Cap on one SMI or one burst, up to 64s (default 2s)");

static unsigned int max_share = 90;
module_param(max_share, uint, 0444);
MODULE_PARM_DESC(max_share, "Cap on the percentage of time in SMM, up to 99 (default 90)");

static const struct smi_settings defaults = {
	.generator = SMI_BLACKBOX,
	.imitates = SMI_BLACKBOX,
	.code = SMI_DEFAULT_CODE,
	.burst = 1,
};

static DEFINE_MUTEX(command_lock);
static struct smi_settings last_settings;
static const char *blocked_by;
static unsigned long run_number;

/* The error has its own lock, so that status need not wait for a long `once`. */
static DEFINE_MUTEX(error_lock);
static struct smi_error last_error;

/* Changed under both locks, and never while it is played. */
static struct smi_trace last_trace;

static int check_trace(const struct smi_settings *settings, struct smi_error *error)
{
	if (!last_trace.count)
		return smi_refuse(error, -EINVAL,
				  "there is no trace; write one to /proc/smidriver/trace first");
	if (max(settings->offset_ns, settings->phase_ns) >= last_trace.loop_ns)
		return smi_refuse(error, -ERANGE, "offset or phase is not below the loop of %s",
				  smi_time(last_trace.loop_ns).text);
	return 0;
}

static int start(const struct smi_settings *settings, struct smi_error *error)
{
	const struct smi_generator *generator = smi_generators[settings->generator];
	struct smi_settings longest = *settings;
	int err;

	if (blocked_by)
		return smi_refuse(error, -EBUSY, "%s is under way; try again later", blocked_by);
	err = generator->check_machine(error);
	if (!err && settings->timing == SMI_TRACE) {
		err = check_trace(settings, error);
		longest.duration_ns = last_trace.longest_ns;
	}
	if (!err && generator->check_settings)
		err = generator->check_settings(&longest, error);
	if (!err)
		err = smi_engine_start(settings, &last_trace, &smi_caps, error);
	if (!err) {
		last_settings = *settings;
		WRITE_ONCE(run_number, run_number + 1);
	}
	return err;
}

static int run_control(char *command, struct smi_error *error)
{
	const char *verb = smi_next_word(&command) ?: "";
	struct smi_settings settings = defaults;

	if (!strcmp(verb, "stop")) {
		if (smi_next_word(&command))
			return smi_refuse(error, -EINVAL, "stop takes no settings; write it alone");
		smi_engine_stop("stop");
		return 0;
	}
	settings.once = !strcmp(verb, "once");
	if (!settings.once && strcmp(verb, "start"))
		return smi_refuse(error, -EINVAL,
				  "the command '%.32s' is unknown; use start SETTINGS, once SETTINGS or stop",
				  verb);
	settings.seed = get_random_u32();
	return smi_settings_parse(command, &smi_caps, &settings, error) ?: start(&settings, error);
}

static int run_rate(char *command, struct smi_error *error)
{
	const char *word = smi_next_word(&command) ?: "";
	struct smi_settings settings = last_settings;
	u64 millihertz;

	if (!smi_parse_decimal(word, 1000, &millihertz) || smi_next_word(&command) ||
	    (!millihertz && strpbrk(word, "123456789")))
		return smi_refuse(error, -EINVAL,
				  "rate takes one number of SMIs a second, from 0.001 to %d, or 0 to stop",
				  SMI_MAX_RATE);
	if (!millihertz) {
		smi_engine_stop("stop");
		return 0;
	}
	return smi_settings_set_rate(millihertz, &smi_caps, &settings, error) ?:
	       start(&settings, error);
}

static int run_locked(int (*run)(char *, struct smi_error *), char *command,
		      struct smi_error *error)
{
	int err;

	cpus_read_lock();
	mutex_lock(&command_lock);
	err = run(command, error);
	mutex_unlock(&command_lock);
	cpus_read_unlock();
	return err;
}

static ssize_t write_command(struct file *file, const char __user *from, size_t size,
			     int (*run)(char *, struct smi_error *))
{
	struct smi_error error = { "" };
	char command[SMI_COMMAND_MAX];
	int err;

	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_RAWIO))
		err = smi_refuse(&error, -EPERM, "the writer lacks CAP_SYS_RAWIO; write as root");
	else
		err = smi_copy_command(command, from, size, &error) ?:
		      run_locked(run, command, &error);
	smi_control_set_error(&error);
	return err ?: size;
}

static ssize_t control_write(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	return write_command(file, from, size, run_control);
}

static ssize_t rate_write(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	return write_command(file, from, size, run_rate);
}

static int rate_show(struct seq_file *file, void *unused)
{
	struct smi_trace trace = smi_control_trace();
	struct smi_snapshot now;
	u64 millihertz = 0;

	smi_engine_snapshot(&now);
	if (now.running && now.settings.timing == SMI_TRACE)
		millihertz = DIV_ROUND_CLOSEST(trace.count * 1000ULL * NSEC_PER_SEC,
					       trace.loop_ns ?: 1);
	else if (now.running && !now.settings.once)
		millihertz = DIV_ROUND_CLOSEST(now.settings.burst * 1000ULL * NSEC_PER_SEC,
					       smi_settings_cycle_ns(&now.settings));
	if (millihertz % 1000)
		seq_printf(file, "%llu.%03llu\n", millihertz / 1000, millihertz % 1000);
	else
		seq_printf(file, "%llu\n", millihertz / 1000);
	return 0;
}

static int rate_open(struct inode *inode, struct file *file)
{
	return single_open(file, rate_show, NULL);
}

static const struct proc_ops control_ops = {
	.proc_open = nonseekable_open,
	.proc_write = control_write,
};

static const struct proc_ops rate_ops = {
	.proc_open = rate_open,
	.proc_read = seq_read,
	.proc_write = rate_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

void smi_control_last_error(struct smi_error *error)
{
	mutex_lock(&error_lock);
	*error = last_error;
	mutex_unlock(&error_lock);
}

void smi_control_set_error(const struct smi_error *error)
{
	if (error->text[0])
		pr_notice("refused: %s\n", error->text);
	mutex_lock(&error_lock);
	last_error = *error;
	mutex_unlock(&error_lock);
}

int smi_control_set_trace(const struct smi_trace *trace, struct smi_error *error)
{
	struct smi_snapshot now;
	int err = 0;

	mutex_lock(&command_lock);
	smi_engine_snapshot(&now);
	if (now.running && now.settings.timing == SMI_TRACE) {
		err = smi_refuse(error, -EBUSY, "a trace is being played; write stop first");
	} else {
		mutex_lock(&error_lock);
		kvfree(last_trace.pauses);
		last_trace = *trace;
		mutex_unlock(&error_lock);
	}
	mutex_unlock(&command_lock);
	return err;
}

struct smi_trace smi_control_trace(void)
{
	struct smi_trace trace;

	mutex_lock(&error_lock);
	trace = last_trace;
	mutex_unlock(&error_lock);
	trace.pauses = NULL;
	return trace;
}

void smi_control_stop(const char *reason)
{
	mutex_lock(&command_lock);
	smi_engine_stop(reason);
	mutex_unlock(&command_lock);
}

unsigned long smi_control_run_number(void)
{
	return READ_ONCE(run_number);
}

void smi_control_stop_run(unsigned long number, const char *reason)
{
	mutex_lock(&command_lock);
	if (number == run_number)
		smi_engine_stop(reason);
	mutex_unlock(&command_lock);
}

void smi_control_block(const char *reason)
{
	mutex_lock(&command_lock);
	blocked_by = reason;
	mutex_unlock(&command_lock);
}

static int read_caps(void)
{
	if (!smi_parse_time(max_duration, &smi_caps.duration_ns) ||
	    smi_caps.duration_ns < NSEC_PER_USEC || smi_caps.duration_ns > SMI_MAX_PAUSE_NS) {
		pr_err("max_duration=%.32s is not a time from 1us to 64s\n", max_duration);
		return -EINVAL;
	}
	if (max_share < 1 || max_share > 99) {
		pr_err("max_share=%u is not a percentage from 1 to 99\n", max_share);
		return -EINVAL;
	}
	smi_caps.share = max_share;
	return 0;
}

int smi_control_init(struct proc_dir_entry *dir)
{
	int err = read_caps();

	if (err)
		return err;
	last_settings = defaults;
	if (!proc_create("control", 0200, dir, &control_ops) ||
	    !proc_create("rate", 0644, dir, &rate_ops))
		return -ENOMEM;
	return 0;
}

void smi_control_exit(void)
{
	kvfree(last_trace.pauses);
}
