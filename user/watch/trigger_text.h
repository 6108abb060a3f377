// SPDX-License-Identifier: MIT
#pragma once

#include <jansson.h>
#include <stdio.h>

/* What trigger.json holds, for people. */
void trigger_print(FILE *out, const json_t *account);
