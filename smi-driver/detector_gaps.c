// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/smidriver/gaps: a stream that ends with the run. Reading takes the gaps out of
 * their queues, so there is one reader at a time. It wakes at the run's interval and gets
 * what has come, then a line of totals. Everything here runs in process context.
 */
#include <linux/atomic.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "detector_run.h"

#define TEXT_SIZE	65536
/* For a gap and the totals, whose list of CPUs can take three characters for each. */
#define RESERVE		(1024 + 3 * nr_cpu_ids)

struct reader {
	struct mutex lock;	/* against threads that share the open file */
	struct seq_file text;	/* only as a buffer to print to */
	size_t sent;
	u64 run_number;
	bool more, ended;
};

static const char *const labels[] = {
	[SMI_GAP_SMI] = "smi",
	[SMI_GAP_SMI_NMI] = "smi+nmi",
	[SMI_GAP_NMI] = "nmi",
	[SMI_GAP_OTHER] = "other",
	[SMI_GAP_UNKNOWN] = "unknown",
	[SMI_GAP_UNSEEN] = "unseen",
};

static struct smi_detector_run *const run = &smi_detector_run;
static atomic_t is_open;

/* With smi_detector_lock held, as for show_gaps(). */
static unsigned int longest_queue(void)
{
	unsigned int longest = 0, i;

	for (i = 0; i < run->count; i++)
		longest = max(longest, kfifo_len(&run->watchers[i]->queue));
	return longest;
}

/* Takes the CPUs in turn. Returns true if it ran out of room before it ran out of gaps. */
static bool show_gaps(struct seq_file *text)
{
	unsigned int empty = 0, i;
	struct smi_gap gap;

	for (i = 0; empty < run->count; i = (i + 1) % run->count) {
		if (text->count + RESERVE > text->size)
			return true;
		if (!kfifo_get(&run->watchers[i]->queue, &gap)) {
			empty++;
			continue;
		}
		empty = 0;
		seq_printf(text, "%u %llu %llu %s %u %u %s\n", run->watchers[i]->cpu, gap.start_ns,
			   gap.length_ns, labels[gap.label], gap.smis, gap.nmis,
			   gap.by_generator ? "generator" : "watcher");
	}
	return false;
}

/* Sleeps for the interval or until a watcher has news, unless there is something to say now. */
static int await_news(struct reader *reader)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	long jiffies_left = 0;

	add_wait_queue(&smi_detector_news, &wait);
	mutex_lock(&smi_detector_lock);
	if (reader->run_number == run->number && smi_detector_is_running() && !reader->more)
		jiffies_left = run->interval_jiffies;
	mutex_unlock(&smi_detector_lock);
	if (jiffies_left)
		wait_woken(&wait, TASK_INTERRUPTIBLE, jiffies_left);
	remove_wait_queue(&smi_detector_news, &wait);
	return signal_pending(current) ? -ERESTARTSYS : 0;
}

static void refill(struct reader *reader)
{
	bool running;

	reader->text.count = 0;
	reader->sent = 0;
	mutex_lock(&smi_detector_lock);
	reader->ended = reader->run_number != run->number;
	if (!reader->ended) {
		running = smi_detector_is_running();
		if (!running || reader->more || longest_queue() >= run->batch)
			reader->more = show_gaps(&reader->text);
		seq_puts(&reader->text, "# ");
		smi_detector_show_totals(&reader->text, running, "=", ' ');
		reader->ended = !running && !reader->more;
	}
	mutex_unlock(&smi_detector_lock);
}

static ssize_t gaps_read(struct file *file, char __user *to, size_t size, loff_t *pos)
{
	struct reader *reader = file->private_data;
	ssize_t result = 0;
	loff_t sent;

	if (mutex_lock_interruptible(&reader->lock))
		return -ERESTARTSYS;
	if (reader->sent == reader->text.count && !reader->ended) {
		result = await_news(reader);
		if (!result)
			refill(reader);
	}
	if (!result) {
		sent = reader->sent;
		result = simple_read_from_buffer(to, size, &sent, reader->text.buf,
						 reader->text.count);
		reader->sent = sent;
	}
	mutex_unlock(&reader->lock);
	return result;
}

static int gaps_open(struct inode *inode, struct file *file)
{
	struct reader *reader;

	if (atomic_xchg(&is_open, 1))
		return -EBUSY;
	reader = kvzalloc(sizeof(*reader) + TEXT_SIZE, GFP_KERNEL);
	if (!reader) {
		atomic_set(&is_open, 0);
		return -ENOMEM;
	}
	mutex_init(&reader->lock);
	reader->text.buf = (char *)(reader + 1);
	reader->text.size = TEXT_SIZE;
	seq_puts(&reader->text, "cpu start_ns length_ns label smis nmis timed_by\n");
	mutex_lock(&smi_detector_lock);
	reader->run_number = run->number;
	mutex_unlock(&smi_detector_lock);
	file->private_data = reader;
	return nonseekable_open(inode, file);
}

static int gaps_release(struct inode *inode, struct file *file)
{
	kvfree(file->private_data);
	atomic_set(&is_open, 0);
	return 0;
}

static const struct proc_ops gaps_ops = {
	.proc_open = gaps_open,
	.proc_read = gaps_read,
	.proc_release = gaps_release,
};

struct proc_dir_entry *smi_detector_create_gaps(struct proc_dir_entry *dir)
{
	return proc_create("gaps", 0400, dir, &gaps_ops);
}
