// SPDX-License-Identifier: MIT
#include "stack/machine_code.h"

#ifdef ARCH_X86

#define REX_W 0x48
#define REX_R 0x04
#define REX_B 0x01

static int32_t little_endian_32(const uint8_t *bytes)
{
	int32_t value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* The length of "call *operand" from its opcode, given the two bytes after that. */
static size_t indirect_call_bytes(uint8_t modrm, uint8_t sib)
{
	unsigned int mode = modrm >> 6, base = modrm & 7, has_sib = mode != 3 && base == 4;

	if ((modrm >> 3 & 7) != 2)
		return 0;
	if (mode == 2 || (mode == 0 && (has_sib ? sib & 7 : base) == 5))
		return 6 + has_sib;
	return 2 + has_sib + (mode == 1);
}

enum call_kind code_call_before(const uint8_t code[MAX_CALL_BYTES], uint64_t return_address,
				uint64_t *target)
{
	const uint8_t *end = code + MAX_CALL_BYTES;

	if (end[-5] == 0xe8) {
		*target = return_address + little_endian_32(end - 4);
		return CALL_DIRECT;
	}
	for (size_t size = 2; size < MAX_CALL_BYTES; size++) {
		const uint8_t *start = end - size;

		if (start[0] == 0xff &&
		    indirect_call_bytes(start[1], size > 2 ? start[2] : 0) == size)
			return CALL_INDIRECT;
	}
	return CALL_NONE;
}

static size_t endbr_bytes(const uint8_t *code, size_t size)
{
	return size >= 4 && memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
}

bool code_is_stub(const uint8_t *code, size_t size)
{
	size_t at = endbr_bytes(code, size);

	at += at < size && code[at] == 0xf2; /* the "bnd" prefix */
	return at + 2 <= size && code[at] == 0xff && code[at + 1] == 0x25;
}

struct prologue {
	int64_t depth; /* from the stack pointer to the CFA */
	bool depth_is_lost;
	int copy; /* the register that holds an earlier stack pointer, or -1 */
	int64_t copy_depth;
	struct cfi_rule *rule;
};

static int dwarf_number(unsigned int encoded)
{
	static const uint8_t first_eight[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	return encoded < 8 ? first_eight[encoded] : (int)encoded;
}

static void note_saved(struct prologue *state, unsigned int encoded, int64_t above_sp)
{
	int number = dwarf_number(encoded);
	int64_t offset = above_sp - state->depth;

	for (int i = 0; i < NR_CALLEE_SAVED && !state->depth_is_lost; i++) {
		if (callee_saved_registers[i] != number || state->rule->saved[i].nr_ops ||
		    offset != (int16_t)offset)
			continue;
		state->rule->saved[i] = cfi_saved_at((int32_t)offset);
		if (number == REGISTER_FP) {
			state->rule->compact.flags |= RULE_FP_SAVED;
			state->rule->compact.fp_offset = (int16_t)offset;
		}
	}
}

/* "mov %register, ...": onto the stack, or of the stack pointer into another register. */
static size_t follow_move(struct prologue *state, const uint8_t *code)
{
	unsigned int source = (code[2] >> 3 & 7) | (code[0] & REX_R ? 8 : 0);
	unsigned int mode = code[2] >> 6, base = (code[2] & 7) | (code[0] & REX_B ? 8 : 0);

	if (mode == 3 && source == 4 && state->copy < 0 && !state->depth_is_lost) {
		state->copy = dwarf_number(base);
		state->copy_depth = state->depth;
		return 3;
	}
	if (mode == 3 || base != 4 || code[3] != 0x24)
		return 0;
	note_saved(state, source,
		   mode == 2 ? little_endian_32(code + 4) :
		   mode == 1 ? (int8_t)code[4] :
			       0);
	return mode == 2 ? 8 : 4 + mode;
}

/* The length of the instruction, or 0 for one that is not understood. */
static size_t follow(struct prologue *state, const uint8_t *code)
{
	bool is_high = code[0] == 0x41;

	if ((code[is_high] & 0xf8) == 0x50) { /* push */
		state->depth += 8;
		note_saved(state, (code[is_high] & 7) | is_high << 3, 0);
		return 1 + is_high;
	}
	if (code[0] == REX_W && (code[1] == 0x81 || code[1] == 0x83)) {
		bool is_short = code[1] == 0x83;
		int32_t value = is_short ? (int8_t)code[3] : little_endian_32(code + 3);

		if (code[2] == 0xe4) /* and ..., %rsp */
			state->depth_is_lost = true;
		else if (code[2] == 0xec || code[2] == 0xc4) /* sub, add */
			state->depth += code[2] == 0xec ? value : -(int64_t)value;
		else
			return 0;
		return is_short ? 4 : 7;
	}
	if ((code[0] & 0xf8) == REX_W && code[1] == 0x89)
		return follow_move(state, code);
	return endbr_bytes(code, 4);
}

size_t code_prologue_rule(const uint8_t *code, size_t size, struct cfi_rule *out)
{
	struct prologue state = { .depth = CALL_PUSH_BYTES, .copy = -1, .rule = out };
	uint8_t padded[PROLOGUE_BYTES + 8] = {};
	size_t at = 0;

	*out = (struct cfi_rule){};
	size = MIN(size, PROLOGUE_BYTES);
	memcpy(padded, code, size);
	for (size_t length; at < size && (length = follow(&state, padded + at));)
		at += length;

	bool by_copy = state.copy == REGISTER_FP || (state.copy >= 0 && state.depth_is_lost);

	out->compact.kind = by_copy || !state.depth_is_lost ? RULE_OFFSET : RULE_NONE;
	out->compact.flags |= RULE_GUESSED;
	out->compact.base = by_copy ? state.copy : REGISTER_SP;
	out->compact.cfa_offset = (int32_t)(by_copy ? state.copy_depth : state.depth);
	out->compact.return_offset = -CALL_PUSH_BYTES;
	return at;
}

#else

enum call_kind code_call_before(const uint8_t code[MAX_CALL_BYTES], uint64_t return_address,
				uint64_t *target)
{
	uint32_t word;

	memcpy(&word, code + MAX_CALL_BYTES - sizeof(word), sizeof(word));
	if ((word & 0xfc000000) == 0x94000000) { /* bl */
		*target = return_address - sizeof(word) + ((int32_t)(word << 6) >> 4);
		return CALL_DIRECT;
	}
	return (word & 0xfefff000) == 0xd63f0000 ? CALL_INDIRECT : CALL_NONE; /* blr and kin */
}

bool code_is_stub(const uint8_t *code, size_t size)
{
	uint32_t word;

	for (size_t at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, code + at, sizeof(word));
		if (word == 0xd61f0220) /* br x17 */
			return true;
	}
	return false;
}

/* Note that the register in the low five bits of @number was stored at CFA + @offset. */
static void note_saved(struct cfi_rule *rule, uint32_t number, int32_t offset)
{
	number &= 31;
	if (offset != (int16_t)offset)
		return;
	if (number == REGISTER_RETURN && rule->compact.flags & RULE_RETURN_IN_REGISTER) {
		rule->compact.flags &= ~RULE_RETURN_IN_REGISTER;
		rule->compact.return_offset = (int16_t)offset;
	}
	for (int i = 0; i < NR_CALLEE_SAVED; i++) {
		if (callee_saved_registers[i] != number || rule->saved[i].nr_ops)
			continue;
		rule->saved[i] = cfi_saved_at(offset);
		if (number == REGISTER_FP) {
			rule->compact.flags |= RULE_FP_SAVED;
			rule->compact.fp_offset = (int16_t)offset;
		}
	}
}

/* Returns whether the instruction is one that builds a frame. */
static bool follow(struct cfi_rule *rule, uint32_t word)
{
	__s32 *depth = &rule->compact.cfa_offset;
	bool is_vector = word >> 26 & 1;

	if ((word & 0xff8003ff) == 0xd10003ff) { /* sub sp, sp, #n */
		*depth += (int32_t)(word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
	} else if ((word & 0x3b4003e0) == 0x290003e0) { /* stp a, b, [sp, #n], and with "!" */
		int scale = is_vector ? 4 << (word >> 30) : 4 << (word >> 31);
		int32_t offset = ((int32_t)(word << 10) >> 25) * scale, from_cfa = offset - *depth;

		*depth -= word >> 23 & 1 ? offset : 0;
		if (!is_vector && scale == 8) {
			note_saved(rule, word, from_cfa);
			note_saved(rule, word >> 10, from_cfa + 8);
		}
	} else if ((word & 0xffe00fe0) == 0xf8000fe0) { /* str x, [sp, #n]! */
		*depth -= (int32_t)(word << 11) >> 23;
		note_saved(rule, word, -*depth);
	} else if ((word & 0xffc003e0) == 0xf90003e0) { /* str x, [sp, #n] */
		note_saved(rule, word, (int32_t)(word >> 10 & 0xfff) * 8 - *depth);
	} else {
		return false;
	}
	return true;
}

/* Instructions have one size, so whatever the compiler has put in between can be skipped. */
size_t code_prologue_rule(const uint8_t *code, size_t size, struct cfi_rule *out)
{
	size_t understood = 0;
	uint32_t word;

	*out = (struct cfi_rule){ .compact = { RULE_OFFSET, RULE_GUESSED | RULE_RETURN_IN_REGISTER,
					       REGISTER_SP, .return_offset = REGISTER_RETURN } };
	for (size_t at = 0; at + sizeof(word) <= MIN(size, PROLOGUE_BYTES); at += sizeof(word)) {
		memcpy(&word, code + at, sizeof(word));
		if (follow(out, word))
			understood = at + sizeof(word);
	}
	return understood;
}

#endif
