// SPDX-License-Identifier: GPL-2.0-only
/* Keeps the newest SMIs in a ring. Reading removes none, and holds the lock for one line. */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/spinlock.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "events.h"
#include "text_file.h"

#define MAX_EVENTS_LIMIT 4000000
/* A line has five numbers of up to 20 digits, each followed by a separator. */
#define MAX_LINE_SIZE (5 * 21)

static unsigned int max_events = 16384;
module_param(max_events, uint, 0444);
MODULE_PARM_DESC(max_events, "How many of the newest SMIs the events file keeps (default 16384)");

static DEFINE_RAW_SPINLOCK(lock);
static struct smi_event *ring;
static u64 added;
static u64 run_id;
/* A sham records events too, so as to do the same work, but they are not pauses. */
static bool are_pauses;

/* A reader sees the run in which it opened the file, up to that moment. */
struct reader {
	u64 run_id;
	u64 last_seq;
	u64 seq;	/* the last that was looked for */
};

void smi_events_clear(bool pauses)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&lock, flags);
	WRITE_ONCE(added, 0);
	run_id++;
	are_pauses = pauses;
	raw_spin_unlock_irqrestore(&lock, flags);
}

void smi_events_add(const struct smi_event *event)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&lock, flags);
	ring[added % max_events] = *event;
	WRITE_ONCE(added, added + 1);
	raw_spin_unlock_irqrestore(&lock, flags);
}

u64 smi_events_added(void)
{
	return READ_ONCE(added);
}

u64 smi_events_dropped(void)
{
	return max_t(u64, smi_events_added(), max_events) - max_events;
}

/* Moves on to the next event that the ring still has. */
static bool copy_next(struct reader *reader, struct smi_event *event)
{
	bool found;

	raw_spin_lock_irq(&lock);
	reader->seq = max(reader->seq, smi_events_dropped()) + 1;
	found = reader->run_id == run_id && reader->seq <= reader->last_seq;
	if (found)
		*event = ring[(reader->seq - 1) % max_events];
	raw_spin_unlock_irq(&lock);
	return found;
}

static void put_field(struct seq_file *file, u64 value)
{
	if (value == SMI_UNKNOWN)
		seq_puts(file, " unknown");
	else
		seq_put_decimal_ull(file, " ", value);
}

static int events_show(struct seq_file *file)
{
	struct reader *reader = file->private;
	struct smi_event event;

	if (!reader->seq)
		seq_puts(file, "seq start_ns length_ns count_delta start_tsc\n");
	while (file->size - file->count > MAX_LINE_SIZE && copy_next(reader, &event)) {
		seq_put_decimal_ull(file, "", reader->seq);
		put_field(file, event.start_ns);
		put_field(file, event.length_ns);
		put_field(file, event.count_delta);
		put_field(file, event.start_tsc);
		seq_putc(file, '\n');
	}
	return 0;
}

static const struct smi_text_source events_source = {
	.print = events_show,
	.part_size = SZ_4K,
	.state_size = sizeof(struct reader),
};

static int events_open(struct inode *inode, struct file *file)
{
	struct reader *reader = smi_text_open(file, &events_source);

	if (!reader)
		return -ENOMEM;
	raw_spin_lock_irq(&lock);
	reader->run_id = run_id;
	reader->last_seq = are_pauses ? added : 0;
	raw_spin_unlock_irq(&lock);
	return 0;
}

static const struct proc_ops events_ops = {
	.proc_open = events_open,
	.proc_read = smi_text_read,
	.proc_lseek = smi_text_lseek,
	.proc_release = smi_text_release,
};

int smi_events_init(struct proc_dir_entry *dir)
{
	if (!max_events || max_events > MAX_EVENTS_LIMIT) {
		pr_err("max_events is out of range; use 1 to %d\n", MAX_EVENTS_LIMIT);
		return -EINVAL;
	}
	ring = vmalloc(array_size(max_events, sizeof(*ring)));
	return ring && proc_create("events", 0444, dir, &events_ops) ? 0 : -ENOMEM;
}

void smi_events_exit(void)
{
	vfree(ring);
}
