// SPDX-License-Identifier: GPL-2.0-only
#include "detector.h"

#if !__has_include("detector.c")
int smi_detector_init(struct proc_dir_entry *dir) { return 0; }
void smi_detector_exit(void) { }
void smi_detector_stop(void) { }
void smi_detector_expect(u64 due_ns, bool all_cpus) { }
void smi_detector_note(u64 start_tsc, u64 end_tsc, u32 count_delta) { }
#endif
