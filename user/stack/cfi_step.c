// SPDX-License-Identifier: MIT
/* Applies a full CFI rule: what user space can do and BPF cannot. */
#include <dwarf.h>

#include "stack/cfi.h"

struct evaluation {
	struct memory *memory;
	const struct unwind_cursor *cursor;
	uint64_t cfa;
};

static bool apply_binary(uint8_t code, __u64 *left, uint64_t right)
{
	switch (code) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left <<= right % 64;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

/* A location gives what is stored there, unless it says that it is a value itself. */
static bool evaluate(const struct evaluation *in, const struct cfi_expression *expression,
		     bool is_location, __u64 *out)
{
	__u64 stack[MAX_CFI_OPS + 1] = {}, *top = stack;

	for (const struct cfi_op *op = expression->ops; op < expression->ops + expression->nr_ops;
	     op++) {
		bool ok = true;

		if (op->code == DW_OP_call_frame_cfa) {
			*++top = in->cfa;
		} else if (op->code == DW_OP_consts) {
			*++top = op->number;
		} else if (op->code == DW_OP_bregx || op->code == DW_OP_regx) {
			ok = unwind_register(in->cursor, op->reg, ++top);
			*top += op->number;
			is_location &= op->code == DW_OP_bregx;
		} else if (op->code == DW_OP_plus_uconst) {
			*top += op->number;
		} else if (op->code == DW_OP_deref) {
			ok = !memory_read(in->memory, *top, top, sizeof(*top));
		} else if (op->code == DW_OP_stack_value) {
			is_location = false;
		} else if (op->code == DW_OP_drop && top > stack) {
			top--;
		} else {
			ok = top > stack + 1 && apply_binary(op->code, top - 1, *top);
			top--;
		}
		if (!ok)
			return false;
	}
	*out = *top;
	return top > stack && (!is_location || !memory_read(in->memory, *top, out, sizeof(*out)));
}

static void restore(struct unwind_cursor *cursor, int number, __u64 value)
{
	cursor->registers[number] = value;
	cursor->known |= REGISTER_BIT(number);
}

/* The kernel's signal frame has them all; these are the offsets of x86-64's and arm64's. */
static void restore_interrupted(struct memory *memory, uint64_t frame, struct unwind_cursor *cursor)
{
#ifdef ARCH_X86
	static const uint8_t slots[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7 };

	for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
		restore(cursor, i,
			target_word(memory, frame + SIGNAL_SP_OFFSET +
						    8 * (slots[i] - slots[REGISTER_SP])));
#else
	for (int i = 0; i < REGISTER_SP; i++)
		restore(cursor, i,
			target_word(memory, frame + SIGNAL_SP_OFFSET + 8 * (i - REGISTER_SP)));
#endif
}

static enum walk_end step_by_expressions(const struct evaluation *in, const struct cfi_rule *rule,
					 struct unwind_cursor *cursor,
					 const struct return_probes *probes)
{
	struct evaluation with_cfa = *in;
	__u64 cfa, pc;

	if (!evaluate(in, &rule->cfa, false, &cfa))
		return WALK_NO_RULE;
	with_cfa.cfa = cfa;
	if (!evaluate(&with_cfa, &rule->return_address, true, &pc))
		return WALK_UNREADABLE;
	cursor->guessed = false;
	return unwind_move(cursor, probes, pc, cfa, cursor->registers[REGISTER_FP], false);
}

enum walk_end cfi_step(struct memory *memory, const struct cfi_rule *rule,
		       struct unwind_cursor *cursor, const struct return_probes *probes)
{
	const struct unwind_cursor callee = *cursor;
	struct evaluation in = { memory, &callee };
	enum walk_end end = rule->compact.kind == RULE_NONE ?
				    step_by_expressions(&in, rule, cursor, probes) :
				    unwind_step(memory, &rule->compact, cursor, probes);

	if (end != WALK_GOES_ON)
		return end;
	if (rule->compact.kind == RULE_SIGNAL) {
		restore_interrupted(memory, callee.registers[REGISTER_SP], cursor);
		return end;
	}
	in.cfa = cursor->registers[REGISTER_SP];
	for (int i = 0; i < NR_CALLEE_SAVED; i++) {
		int number = callee_saved_registers[i];
		__u64 value;

		if (rule->saved[i].nr_ops ? evaluate(&in, &rule->saved[i], true, &value) :
					    !(cursor->known & REGISTER_BIT(number)) &&
						    unwind_register(&callee, number, &value))
			restore(cursor, number, value);
	}
	return end;
}
