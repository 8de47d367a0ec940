// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/smidriver/trace: takes a list of pauses, in as many writes as it needs.
 *
 * The list is a draft until its last line, so one that is refused or breaks off changes
 * nothing. There is one writer at a time, which bounds the memory. All in process context.
 */
#include <linux/atomic.h>
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "control.h"
#include "trace.h"
#include "trace_file.h"

#define INITIAL_CAPACITY 1024U

struct writer {
	struct mutex lock;	/* against threads that share the open file */
	struct smi_trace draft;	/* without its pauses once they are handed over */
	u32 room;
	u64 lines;
	int err;		/* after a refusal, every later write gets it too */
	size_t filled;
	char line[SMI_TRACE_LINE_MAX];
	char piece[2048];
};

static atomic_t is_open;

static int grow_draft(struct writer *writer, struct smi_error *error)
{
	struct smi_trace *draft = &writer->draft;
	u32 room = clamp_t(u32, 2 * writer->room, INITIAL_CAPACITY, SMI_TRACE_MAX);
	struct smi_trace_pause *pauses;

	if (draft->loop_ns || draft->count < writer->room || room == writer->room)
		return 0;
	pauses = kvmalloc_array(room, sizeof(*pauses), GFP_KERNEL);
	if (!pauses)
		return smi_refuse(error, -ENOMEM, "out of memory; shorten the list");
	if (draft->count)
		memcpy(pauses, draft->pauses, draft->count * sizeof(*pauses));
	kvfree(draft->pauses);
	draft->pauses = pauses;
	writer->room = room;
	return 0;
}

static int end_line(struct writer *writer, struct smi_error *error)
{
	struct smi_trace *draft = &writer->draft;
	struct smi_error cause;
	int err;

	writer->line[writer->filled] = '\0';
	writer->filled = 0;
	writer->lines++;
	err = grow_draft(writer, &cause) ?:
	      smi_trace_add_line(draft, writer->line, &smi_caps, &cause);
	if (err)
		return smi_refuse(error, err, "line %llu: %s", writer->lines, cause.text);
	if (!draft->loop_ns || !draft->pauses)
		return 0;
	err = smi_control_set_trace(draft, error);
	if (!err)
		draft->pauses = NULL;
	return err;
}

static int take_letter(struct writer *writer, char letter, struct smi_error *error)
{
	if (letter == '\n')
		return end_line(writer, error);
	if (!letter || writer->filled == SMI_TRACE_LINE_MAX - 1)
		return smi_refuse(error, -EINVAL,
				  "line %llu is no text of under %d bytes; write one pause a line",
				  writer->lines + 1, SMI_TRACE_LINE_MAX);
	writer->line[writer->filled++] = tolower(letter);
	return 0;
}

static int take(struct writer *writer, const char __user *from, size_t size,
		struct smi_error *error)
{
	size_t done, part, i;
	int err = 0;

	for (done = 0; done < size && !err; done += part) {
		part = min(size - done, sizeof(writer->piece));
		if (copy_from_user(writer->piece, from + done, part))
			return smi_refuse(error, -EFAULT, "the write's buffer cannot be read");
		for (i = 0; i < part && !err; i++)
			err = take_letter(writer, writer->piece[i], error);
		cond_resched();
	}
	return err;
}

static ssize_t trace_write(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	struct writer *writer = file->private_data;
	struct smi_error error = { "" };
	int err;

	if (mutex_lock_interruptible(&writer->lock))
		return -ERESTARTSYS;
	if (!writer->err) {
		writer->err = take(writer, from, size, &error);
		smi_control_set_error(&error);
	}
	err = writer->err;
	mutex_unlock(&writer->lock);
	return err ?: size;
}

static int trace_open(struct inode *inode, struct file *file)
{
	struct writer *writer;

	if (!(file->f_mode & FMODE_WRITE))
		return -EINVAL;
	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_RAWIO))
		return -EPERM;
	if (atomic_xchg(&is_open, 1))
		return -EBUSY;
	writer = kzalloc(sizeof(*writer), GFP_KERNEL);
	if (!writer) {
		atomic_set(&is_open, 0);
		return -ENOMEM;
	}
	mutex_init(&writer->lock);
	file->private_data = writer;
	return nonseekable_open(inode, file);
}

/* Closing cannot fail, so status has to say that the list was not taken. */
static int trace_release(struct inode *inode, struct file *file)
{
	struct writer *writer = file->private_data;
	struct smi_error error;

	if (!writer->err && !writer->draft.loop_ns) {
		smi_refuse(&error, -EINVAL,
			   "the list broke off and was dropped; end it with a whole line like loop 60s");
		smi_control_set_error(&error);
	}
	kvfree(writer->draft.pauses);
	kfree(writer);
	atomic_set(&is_open, 0);
	return 0;
}

static const struct proc_ops trace_ops = {
	.proc_open = trace_open,
	.proc_write = trace_write,
	.proc_release = trace_release,
};

int smi_trace_file_init(struct proc_dir_entry *dir)
{
	return proc_create("trace", 0200, dir, &trace_ops) ? 0 : -ENOMEM;
}
