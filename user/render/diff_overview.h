// SPDX-License-Identifier: MIT
/* The tables of a comparison, on one screen. */
#pragma once

#include "analysis/table.h"

/* Cuts @tables down to the largest changes. With @sampled, the text speaks of sampling's noise. */
void render_diff_overview(FILE *out, struct tables *tables, bool sampled);
