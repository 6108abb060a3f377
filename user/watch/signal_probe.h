// SPDX-License-Identifier: MIT
/* --on-signal: collects the signals of one window, and then dumps all targets. */
#pragma once

#include "watch/watch.h"

struct signal_probe;

/* The number of "USR1", "SIGusr1" or "10"; else a logged -EINVAL. */
int signal_parse(const char *spelling, const char *text);

/* Before the session starts. Logs its failure. */
int signal_probe_open(struct watch *watch, struct signal_probe **out);
/* Dump now what waits for its window to end. */
void signal_probe_flush(struct signal_probe *probe);
uint64_t signal_probe_total(const struct signal_probe *probe);
void signal_probe_close(struct signal_probe *probe);
