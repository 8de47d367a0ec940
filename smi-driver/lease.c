// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/smidriver/load_lease and detector_lease tie a run to the life of a process.
 *
 * A script that gets SIGKILL, as every step of Slurm's does when its srun dies, cannot write
 * `stop`, but Linux still closes its files. So whoever opens a lease holds the run that was
 * started last, and the last close stops that run, though not one that has replaced it.
 * Everything here runs in process context, and may sleep.
 */
#include <linux/fs.h>
#include <linux/proc_fs.h>

#include "control.h"
#include "detector_run.h"
#include "lease.h"

static struct proc_dir_entry *load_file, *detector_file;

/* Only a writer gets a lease, so that reading every file of the folder stops nothing. */
static int grant(struct inode *inode, struct file *file, unsigned long run_number)
{
	if (!(file->f_mode & FMODE_WRITE))
		return -EACCES;
	file->private_data = (void *)run_number;
	return nonseekable_open(inode, file);
}

static int load_open(struct inode *inode, struct file *file)
{
	return grant(inode, file, smi_control_run_number());
}

static int load_release(struct inode *inode, struct file *file)
{
	smi_control_stop_run((unsigned long)file->private_data, "lease");
	return 0;
}

static int detector_open(struct inode *inode, struct file *file)
{
	return grant(inode, file, smi_detector_run_follow().run_number);
}

static int detector_release(struct inode *inode, struct file *file)
{
	if (smi_detector_run_follow().run_number == (unsigned long)file->private_data)
		smi_detector_run_stop();
	return 0;
}

static const struct proc_ops load_ops = {
	.proc_open = load_open,
	.proc_release = load_release,
};

static const struct proc_ops detector_ops = {
	.proc_open = detector_open,
	.proc_release = detector_release,
};

int smi_lease_init(struct proc_dir_entry *dir)
{
	load_file = proc_create("load_lease", 0200, dir, &load_ops);
	detector_file = proc_create("detector_lease", 0200, dir, &detector_ops);
	return load_file && detector_file ? 0 : -ENOMEM;
}

/* Removing a file releases it for those who have it open, so a lease never delays an unload. */
void smi_lease_exit(void)
{
	proc_remove(load_file);
	proc_remove(detector_file);
}
