// SPDX-License-Identifier: MIT
#pragma once

#include "report/writer.h"
#include "threads.h"

/* The texts that struct dump_settings lists. */
void attach_host(struct report_writer *report);
void attach_process(struct report_writer *report, const struct process *process,
		    const struct thread_record *live_thread, uint64_t deadline_ns);
