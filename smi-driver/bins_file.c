// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/smidriver/bins. Bins are written to it, each after its length in 32 bits, and replace
 * the earlier ones when the file is closed. Reading it gives a receipt and the Results of each
 * that has been sent.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "bins_file.h"
#include "control.h"
#include "inspector.h"
#include "integrity.h"

#define MAX_BYTES SZ_64M

/* Keeps the batch from being replaced under a reader, and guards the draft. */
static DEFINE_MUTEX(file_lock);
static struct smi_batch draft;
static size_t draft_size;
static bool is_open, draft_failed;

static void free_batch(struct smi_batch *old)
{
	kvfree_sensitive(old->bins, old->size);
	kvfree(old->receipts);
	*old = (struct smi_batch) {};
}

static int append(const char __user *from, size_t size, struct smi_error *error)
{
	if (size > MAX_BYTES - draft.size)
		return smi_refuse(error, -EFBIG, "the Bins are over 64 MiB; write fewer at a time");
	if (draft.size + size > draft_size) {
		size_t room = roundup_pow_of_two(draft.size + size);
		u8 *bins = kvmalloc(room, GFP_KERNEL);

		if (!bins)
			return smi_refuse(error, -ENOMEM, "out of memory; write fewer Bins");
		if (draft.size)
			memcpy(bins, draft.bins, draft.size);
		kvfree_sensitive(draft.bins, draft.size);
		draft.bins = bins;
		draft_size = room;
	}
	if (copy_from_user(draft.bins + draft.size, from, size))
		return smi_refuse(error, -EFAULT, "the write's buffer cannot be read");
	draft.size += size;
	return 0;
}

static int make_receipts(struct smi_error *error)
{
	size_t at = 0, room = 0;

	while (at < draft.size) {
		size_t left = draft.size - at;
		u32 bytes = left > sizeof(bytes) ? smi_bin_length(draft.bins + at) : 0;

		if (!bytes || bytes > SMI_MAX_BIN_SIZE || bytes > left - sizeof(bytes))
			return smi_refuse(error, -EINVAL,
					  "byte %zu of the Bins begins no whole Bin of 1 to %d bytes; none was taken",
					  at, SMI_MAX_BIN_SIZE);
		at += sizeof(bytes) + bytes;
		room += sizeof(struct smi_receipt) + SMI_RESULTS_BYTES(bytes);
	}
	draft.receipts = room <= 3 * MAX_BYTES ? kvmalloc(room, GFP_KERNEL) : NULL;
	if (!draft.receipts)
		return smi_refuse(error, -ENOMEM, "no room for the Results; write fewer Bins");
	return 0;
}

static ssize_t bins_write(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	struct smi_error error = { "" };
	int err;

	mutex_lock(&file_lock);
	err = draft_failed ? -EINVAL : append(from, size, &error);
	if (err && !draft_failed)
		smi_control_set_error(&error);
	draft_failed = err;
	mutex_unlock(&file_lock);
	return err ?: size;
}

static ssize_t bins_read(struct file *file, char __user *to, size_t size, loff_t *at)
{
	const u8 *receipts;
	size_t received;
	ssize_t done;

	mutex_lock(&file_lock);
	receipts = smi_integrity_receipts(&received);
	done = simple_read_from_buffer(to, size, at, receipts, received);
	mutex_unlock(&file_lock);
	return done;
}

static int bins_open(struct inode *inode, struct file *file)
{
	int err;

	if (!file_ns_capable(file, &init_user_ns, CAP_SYS_RAWIO))
		return -EPERM;
	if (!(file->f_mode & FMODE_WRITE))
		return 0;
	mutex_lock(&file_lock);
	err = is_open ? -EBUSY : 0;
	is_open = true;
	mutex_unlock(&file_lock);
	return err ?: nonseekable_open(inode, file);
}

/* Closing cannot fail. Bins that are refused leave none waiting, and status says why. */
static int bins_release(struct inode *inode, struct file *file)
{
	struct smi_error error = { "" };

	if (!(file->f_mode & FMODE_WRITE))
		return 0;
	mutex_lock(&file_lock);
	if (draft_failed || make_receipts(&error))
		free_batch(&draft);
	if (!draft_failed)
		smi_control_set_error(&error);
	smi_integrity_swap(&draft);
	free_batch(&draft);
	draft_size = 0;
	draft_failed = false;
	is_open = false;
	mutex_unlock(&file_lock);
	return 0;
}

static const struct proc_ops bins_ops = {
	.proc_open = bins_open,
	.proc_read = bins_read,
	.proc_write = bins_write,
	.proc_lseek = no_seek_end_llseek,
	.proc_release = bins_release,
};

int smi_bins_file_init(struct proc_dir_entry *dir)
{
	return proc_create("bins", 0600, dir, &bins_ops) ? 0 : -ENOMEM;
}

void smi_bins_file_exit(void)
{
	struct smi_batch last = {};

	smi_integrity_swap(&last);
	free_batch(&last);
}
