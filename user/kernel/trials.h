// SPDX-License-Identifier: MIT
/* Each trial uses one kernel facility on this very process, and returns 0 or a negative errno. */
#pragma once

/* These load a program, attach it, and see it run. */
int trial_tracepoint(void);
int trial_task_iterator(void);
int trial_sampling(void);
int trial_uprobe(void);

int trial_cpu_wide_events(void);
int trial_hardware_counter(void);
int trial_kernel_symbols(void);
/* Opens a file mapped by a child that is as closed to us as another user's process. */
int trial_foreign_files(void);
