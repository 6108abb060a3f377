// SPDX-License-Identifier: MIT
#pragma once

#include "collect/session.h"

/* Note the machine: kernel, CPU, memory, and this xsys. */
void facts_record_host(struct report_writer *report);
/* That, and what the session collects from whom. */
void facts_record(const struct session *session);
