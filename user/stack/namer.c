// SPDX-License-Identifier: MIT
#include "stack/namer.h"

#include "capture.h"
#include "stack/demangle.h"

#define MAX_CACHED_FRAMES (1 << 17)
/* In the caches, a frame that is left out of stacks. */
#define HIDDEN UINT32_MAX

static const char *const cut_reasons[NR_WALK_ENDS] = {
	[WALK_NO_RULE] = "code without unwind data, and no guess held",
	[WALK_UNREADABLE] = "the stack could not be read",
	[WALK_CORRUPT] = "the stack is corrupt",
	[WALK_TOO_DEEP] = "the stack is too deep",
	[WALK_OVERLOADED] = "too many stacks ran through new code at once",
	[WALK_NO_FILE] = "a mapped file could not be read",
	[WALK_NOT_TAKEN] = "the user stack could not be taken",
};

/* What lies between the traced thread and the helper that took its kernel stack. */
static const char *const tracing_prefixes[] = {
	"bpf_prog_",	"bpf_trace_run", "__bpf_trace_",
	"__traceiter_", "bpf_get_stack", "__bpf_get_stack",
};

static void forget_frames(struct namer *namer)
{
	map_free(&namer->kernel_ids);
	map_free(&namer->python_ids);
	map_free(&namer->address_ids);
	map_free(&namer->function_ids);
}

void namer_free(struct namer *namer)
{
	forget_frames(namer);
	codes_free(&namer->codes);
	jit_maps_free(&namer->jit_maps);
	kernel_symbols_free(&namer->kernel_symbols);
	vec_free(&namer->ids);
}

static void add(struct namer *namer, uint32_t id)
{
	if (id != HIDDEN)
		vec_push(&namer->ids, id);
}

static uint32_t kernel_frame_id(struct namer *namer, uint64_t address)
{
	uint32_t id = map_get(&namer->kernel_ids, address);
	struct kernel_symbol symbol;

	if (id)
		return id;
	kernel_symbols_find(&namer->kernel_symbols, address, &symbol);
	for (size_t i = 0; i < ARRAY_SIZE(tracing_prefixes); i++)
		if (starts_with(symbol.function, tracing_prefixes[i]))
			id = HIDDEN;
	id = id	   ?:
		     report_frame_id(namer->report, &(struct frame){ .kind = FRAME_KERNEL,
								     .function = symbol.function,
								     .module = symbol.module });
	map_set(&namer->kernel_ids, address, id);
	return id;
}

static uint32_t python_frame_id(struct namer *namer, const struct python_frame *raw)
{
	uint64_t key = python_mix(raw->code, (uint32_t)raw->instruction);
	struct frame frame = { .kind = FRAME_PYTHON, .function = "[unknown]" };
	uint32_t id = map_get(&namer->python_ids, key);
	const struct code *code = id ? NULL : codes_find(&namer->codes, raw->code);

	if (!code)
		return id ?: report_frame_id(namer->report, &frame);
	frame.function = code->name;
	frame.file = code->file;
	frame.line = code_line(code, raw->instruction);
	/* From 3.13 the interpreter calls __init__ through a frame that tracebacks leave out. */
	id = streq(code->file, "__init__") ? HIDDEN : report_frame_id(namer->report, &frame);
	map_set(&namer->python_ids, key, id);
	return id;
}

static uint64_t frame_key(const struct image *image, uint64_t address, uint32_t flags)
{
	return python_mix((uint64_t)image->id << IMAGE_SHIFT ^ address, flags);
}

static uint32_t named_frame_id(struct namer *namer, struct frame frame, const char *mangled)
{
	char name[MAX_SYMBOL_BYTES];

	demangle(mangled, name, sizeof(name));
	frame.function = name;
	return report_frame_id(namer->report, &frame);
}

static uint32_t function_frame_id(struct namer *namer, const struct location *at,
				  struct frame frame)
{
	AUTO_FREE struct symbol *symbol = xmalloc(sizeof(*symbol));

	image_function(at->image, at->address, symbol);
	if (namer->naming != NAME_FUNCTIONS)
		return named_frame_id(namer, frame, symbol->name);

	/* Unnamed code without CFI has no known bounds, so it counts by the page. */
	uint64_t start = symbol->start ?: at->address & ~(uint64_t)(STACK_PAGE_BYTES - 1);
	uint64_t key = frame_key(at->image, start, frame.flags);
	uint32_t id = map_get(&namer->function_ids, key);

	frame.offset = *symbol->name ? 0 : start;
	id = id ?: named_frame_id(namer, frame, symbol->name);
	map_set(&namer->function_ids, key, id);
	return id;
}

static void add_with_source(struct namer *namer, const struct location *at, struct frame frame)
{
	AUTO_FREE struct source_position *position = xmalloc(sizeof(*position));

	image_source(at->image, at->address, position);
	for (size_t i = 0; i < position->depth; i++) {
		frame.file = position->levels[i].file;
		frame.line = position->levels[i].line;
		if (i + 1 < position->depth) {
			struct frame inlined = frame;

			inlined.flags |= FRAME_INLINED;
			add(namer, named_frame_id(namer, inlined, position->levels[i].function));
		}
	}
	add(namer, function_frame_id(namer, at, frame));
}

static void add_native(struct namer *namer, const struct view *view, const struct process *process,
		       const struct native_frame *raw)
{
	uint64_t address = native_code_address(raw);
	struct location at = view_locate(view, address);
	struct frame frame = {
		.flags = raw->pc_and_flags & NATIVE_FRAME_GUESSED ? FRAME_GUESSED : 0,
		.module = at.image ? at.image->path : NULL,
	};

	if (at.image && namer->naming != NAME_FUNCTIONS)
		frame.offset = at.address + !(raw->pc_and_flags & NATIVE_FRAME_EXACT);
	if (!at.image || at.image->is_anonymous) {
		frame.function =
			jit_maps_find(&namer->jit_maps, process, address, &view->images->patience);
		frame.flags |= frame.function ? FRAME_JIT : 0;
		add(namer, report_frame_id(namer->report, &frame));
	} else if (namer->naming == NAME_SOURCE_LINES) {
		add_with_source(namer, &at, frame);
	} else {
		uint64_t key =
			frame_key(at.image, at.address,
				  frame.flags | (uint32_t)(frame.offset == at.address) << 31);
		uint32_t id = map_get(&namer->address_ids, key);

		if (!id) {
			id = function_frame_id(namer, &at, frame);
			map_set(&namer->address_ids, key, id);
		}
		add(namer, id);
	}
}

static void add_cut(struct namer *namer, const struct raw_stack *stack)
{
	struct frame cut = { .kind = FRAME_CUT, .function = "[truncated]" };

	if (stack->native_end != WALK_ROOT)
		cut.file = cut_reasons[stack->native_end % NR_WALK_ENDS];
	else if (stack->python_end == WALK_TOO_DEEP)
		cut.file = "the Python stack is too deep";
	else if (stack->python_end != WALK_ROOT)
		cut.file = "the Python frames are corrupt";
	else
		return;
	add(namer, report_frame_id(namer->report, &cut));
}

uint32_t namer_stack_id(struct namer *namer, const struct view *view, const struct process *process,
			const struct raw_stack *stack)
{
	size_t places[MAX_PYTHON_FRAMES], next = 0;

	if (namer->segment != report_segment(namer->report) ||
	    namer->address_ids.len + namer->python_ids.len > MAX_CACHED_FRAMES)
		forget_frames(namer);
	namer->segment = report_segment(namer->report);
	namer->ids.len = 0;

	/* But for the first, they are return addresses, which may lie past their function. */
	for (size_t i = 0; i < stack->nr_kernel; i++)
		add(namer, kernel_frame_id(namer, stack->kernel[i] - !!i));
	raw_stack_place_python(stack, view, places);
	for (size_t i = 0; i <= stack->nr_native; i++) {
		for (; next < stack->nr_python && places[next] <= i; next++)
			add(namer, python_frame_id(namer, &stack->python[next]));
		if (i < stack->nr_native)
			add_native(namer, view, process, &stack->native[i]);
	}
	add_cut(namer, stack);
	return report_stack_id(namer->report, namer->ids.items, namer->ids.len);
}
