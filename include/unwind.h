// SPDX-License-Identifier: MIT
/* One step of a native stack walk, compiled both into BPF programs and for the host. */
#pragma once

#include "arch.h"

#define MAX_NATIVE_FRAMES 1024
#define MAX_RETURN_PROBES 4

enum walk_end {
	WALK_GOES_ON,
	WALK_ROOT,
	WALK_NO_RULE, /* in BPF: user space must take over */
	WALK_UNREADABLE,
	WALK_CORRUPT,
	WALK_TOO_DEEP,
	WALK_OVERLOADED, /* the stack was not copied, to keep within the budget */
	WALK_NO_FILE,
	WALK_NOT_TAKEN,
	WALK_CODE_REPLACED, /* BPF still had the rows of what was mapped there before */
	NR_WALK_ENDS,
};

enum rule_kind {
	RULE_NONE,
	RULE_ROOT,
	RULE_OFFSET, /* CFA = base + cfa_offset */
	RULE_INDIRECT, /* CFA = *(base + slot_offset) + cfa_offset: a realigned stack */
	RULE_PLT,
	RULE_SIGNAL,
};

enum rule_flags {
	RULE_GUESSED = 1,
	RULE_FP_SAVED = 2, /* at CFA + fp_offset */
	RULE_FP_SAVED_AT_FP = 4, /* at FP + fp_offset */
	RULE_RETURN_IN_REGISTER = 8, /* the one numbered return_offset */
};

/* The CFA is the caller's stack pointer. */
struct unwind_rule {
	__u8 kind, flags, base, unused;
	__s32 cfa_offset;
	__s32 slot_offset;
	__s16 fp_offset, return_offset;
};

/* A return probe replaces a return address on the stack with the kernel's trampoline. */
struct return_probes {
	__u64 trampoline;
	struct {
		__u64 entry_sp, return_address;
	} pending[MAX_RETURN_PROBES];
};

struct unwind_cursor {
	__u64 registers[NR_REGISTERS];
	__u64 known; /* a bit for each register */
	__u32 pc_is_exact; /* else it is a return address, one past its call */
	__u32 guessed; /* how this frame was reached */
};

#define REGISTER_BIT(number) (1ULL << (number))
#define ALL_REGISTERS (REGISTER_BIT(NR_REGISTERS) - 1)

/* User addresses leave the top bits free. */
#define NATIVE_FRAME_GUESSED (1ULL << 63)
#define NATIVE_FRAME_EXACT (1ULL << 62)
#define NATIVE_FRAME_PC (NATIVE_FRAME_EXACT - 1)

struct native_frame {
	__u64 pc_and_flags, sp;
};

WALKER struct native_frame unwind_frame(const struct unwind_cursor *cursor)
{
	return (struct native_frame){
		(cursor->registers[REGISTER_PC] & NATIVE_FRAME_PC) |
			(__u64)(cursor->guessed & 1) << 63 | (__u64)(cursor->pc_is_exact & 1) << 62,
		cursor->registers[REGISTER_SP],
	};
}

/* An address inside the instruction that the frame is executing. */
WALKER __u64 unwind_code_address(const struct unwind_cursor *cursor)
{
	return cursor->registers[REGISTER_PC] - 1 + cursor->pc_is_exact;
}

WALKER bool unwind_register(const struct unwind_cursor *cursor, __u64 number, __u64 *value)
{
	OPAQUE(number);
	if (number >= NR_REGISTERS)
		return false;
	*value = cursor->registers[number];
	return cursor->known >> number & 1;
}

WALKER __u64 unwind_real_return(const struct return_probes *probes, __u64 pc, __u64 sp)
{
	if (pc == probes->trampoline)
		for (int i = 0; i < MAX_RETURN_PROBES; i++)
			if (probes->pending[i].entry_sp + CALL_PUSH_BYTES == sp)
				return probes->pending[i].return_address;
	return pc;
}

/* Only these three registers stay known. */
WALKER enum walk_end unwind_move(struct unwind_cursor *cursor, const struct return_probes *probes,
				 __u64 pc, __u64 sp, __u64 fp, bool interrupted)
{
	/* A signal handler may have a stack of its own; otherwise callers lie higher up. */
	if (!interrupted && sp + cursor->pc_is_exact <= cursor->registers[REGISTER_SP])
		return WALK_CORRUPT;
	cursor->registers[REGISTER_PC] = unwind_real_return(probes, pc & CODE_ADDRESS_MASK, sp);
	cursor->registers[REGISTER_SP] = sp;
	cursor->registers[REGISTER_FP] = fp;
	cursor->known = REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP) |
			REGISTER_BIT(REGISTER_FP);
	cursor->pc_is_exact = interrupted;
	return WALK_GOES_ON;
}

WALKER enum walk_end unwind_signal_frame(void *memory, struct unwind_cursor *cursor,
					 const struct return_probes *probes)
{
	__u64 frame = cursor->registers[REGISTER_SP];
	__u64 sp = target_word(memory, frame + SIGNAL_SP_OFFSET);

	if (!sp)
		return WALK_UNREADABLE;
	return unwind_move(cursor, probes, target_word(memory, frame + SIGNAL_PC_OFFSET), sp,
			   target_word(memory, frame + SIGNAL_FP_OFFSET), true);
}

#ifndef READ_STACK_WORD
#define READ_STACK_WORD(memory, address, out) target_read(memory, address, out, sizeof(__u64))
#endif

/* Move @cursor to the caller. Unless that succeeds, its registers are as they were. */
WALKER enum walk_end unwind_step(void *memory, const struct unwind_rule *rule,
				 struct unwind_cursor *cursor, const struct return_probes *probes)
{
	__u64 fp = cursor->registers[REGISTER_FP], cfa, pc;

	if (rule->kind == RULE_ROOT)
		return WALK_ROOT;
	if (rule->kind == RULE_SIGNAL)
		return unwind_signal_frame(memory, cursor, probes);
	if (rule->kind == RULE_NONE || !unwind_register(cursor, rule->base, &cfa))
		return WALK_NO_RULE;
	if (rule->kind == RULE_INDIRECT &&
	    target_read(memory, cfa + rule->slot_offset, &cfa, sizeof(cfa)))
		return WALK_UNREADABLE;
	cfa += rule->cfa_offset;
	/* From the offset in slot_offset on, an entry of the PLT has pushed a word. */
	if (rule->kind == RULE_PLT &&
	    (__s32)(cursor->registers[REGISTER_PC] & 15) >= rule->slot_offset)
		cfa += 8;

	if (rule->flags & RULE_RETURN_IN_REGISTER) {
		if (!unwind_register(cursor, (__u16)rule->return_offset, &pc))
			return WALK_NO_RULE;
	} else if (READ_STACK_WORD(memory, cfa + rule->return_offset, &pc)) {
		return WALK_UNREADABLE;
	}
	if (rule->flags & (RULE_FP_SAVED | RULE_FP_SAVED_AT_FP) &&
	    READ_STACK_WORD(memory, (rule->flags & RULE_FP_SAVED ? cfa : fp) + rule->fp_offset,
			    &fp))
		fp = 0;

	enum walk_end end = unwind_move(cursor, probes, pc, cfa, fp, false);

	if (end == WALK_GOES_ON)
		cursor->guessed = rule->flags & RULE_GUESSED;
	return end;
}
