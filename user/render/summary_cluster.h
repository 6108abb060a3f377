// SPDX-License-Identifier: MIT
/* The lines of a profile's summary that only several hosts need. */
#pragma once

#include "analysis/table.h"

void summarize_missing_hosts(FILE *out, const struct tables *tables);
void summarize_clocks(FILE *out, const struct tables *tables);
