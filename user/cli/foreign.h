// SPDX-License-Identifier: MIT
/* Words of other profilers that xsys lacks. The nearest of our own would be a false lead. */
#pragma once

/* What to do in place of a subcommand, a long option with its dashes, or a value; or NULL. */
const char *foreign_advice(const char *word);
