// SPDX-License-Identifier: MIT
#pragma once

#include "analysis/table.h"

/* The one screen that closes a profile. */
void render_summary(FILE *out, const struct tables *tables);
