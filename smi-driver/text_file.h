/* SPDX-License-Identifier: GPL-2.0-only */
/* Serves text that cannot be printed a second time, and yet lets its readers seek back. */
#ifndef SMI_TEXT_FILE_H
#define SMI_TEXT_FILE_H

#include <linux/fs.h>
#include <linux/seq_file.h>

struct smi_text_source {
	/* Prints the next part, or nothing at the end. It finds its state in text->private. */
	int (*print)(struct seq_file *text);
	size_t part_size;
	size_t state_size;
	/* This is set if there is only one part, which each read from the start prints anew. */
	bool is_snapshot;
};

/* Returns the reader's state, which is zeroed, or NULL if there is no memory. */
void *smi_text_open(struct file *file, const struct smi_text_source *source);
ssize_t smi_text_read(struct file *file, char __user *to, size_t size, loff_t *pos);
loff_t smi_text_lseek(struct file *file, loff_t offset, int whence);
int smi_text_release(struct inode *inode, struct file *file);

#endif
