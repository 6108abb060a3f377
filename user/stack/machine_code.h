// SPDX-License-Identifier: MIT
/* The little that guessing needs to understand of instructions. */
#pragma once

#include "stack/cfi.h"

#define MAX_CALL_BYTES 8
#define PROLOGUE_BYTES 96

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_INDIRECT };

/* What @code, which ends at @return_address, ends with. A direct call's callee is @target. */
enum call_kind code_call_before(const uint8_t code[MAX_CALL_BYTES], uint64_t return_address,
				uint64_t *target);
/* Whether @code, the start of a function, only jumps on through a pointer, as a PLT entry does. */
bool code_is_stub(const uint8_t *code, size_t size);

/*
 * The rule that holds once the first @size bytes of a function have run, as far as they are
 * the usual instructions of a prologue. Returns how many were.
 */
size_t code_prologue_rule(const uint8_t *code, size_t size, struct cfi_rule *out);
