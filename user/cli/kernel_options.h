// SPDX-License-Identifier: MIT
#pragma once

#include "cli/options.h"

/* For every command that loads BPF programs. Their group has no base. */
extern const struct cli_option kernel_options[];
