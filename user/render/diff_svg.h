// SPDX-License-Identifier: MIT
/* A differential flame graph: B above A, to one scale, so that what vanished shows too. */
#pragma once

#include "analysis/diff.h"

/* The picture has no script and refers to nothing outside itself. */
void render_diff_svg(FILE *out, const struct diff *diff);
