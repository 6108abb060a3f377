// SPDX-License-Identifier: MIT
/* The text that Ascend's asys exports for a process: native frames only, and its /proc files. */
#include <inttypes.h>

#include "base/text.h"
#include "render/dump.h"

#define MAX_FRAMES 32
#define REGISTERS_PER_ROW 4

struct module {
	uint64_t start, end;
};

struct modules {
	struct intern paths;
	VEC(struct module) list;
};

static struct module *module_at(struct modules *modules, const char *path)
{
	size_t len = strlen(path) - (ends_with(path, " (deleted)") ? strlen(" (deleted)") : 0);

	return vec_slot(&modules->list, intern_add(&modules->paths, path, len));
}

static void parse_maps(const char *maps, struct modules *modules)
{
	AUTO_FREE char *copy = xstrdup(maps);
	char *rest = copy;

	for (char *line; (line = strsep(&rest, "\n"));) {
		uint64_t start = strtoull(line, &line, 16);
		uint64_t end = *line == '-' ? strtoull(line + 1, &line, 16) : 0;
		const char *path = strpbrk(line, "/[");

		if (!path)
			continue;

		struct module *module = module_at(modules, path);

		*module = (struct module){ module->start ?: start, end };
	}
}

static void print_frame(FILE *out, struct modules *modules, const struct frame *frame, int number)
{
	const struct module *module = module_at(modules, frame->module);
	/* An executable that is not position-independent counts in absolute addresses. */
	bool absolute = frame->offset >= module->start && frame->offset < module->end;

	fprintf(out, "#%02d 0x%016" PRIx64 " 0x%016" PRIx64 " ", number,
		frame->offset + (absolute ? 0 : module->start), module->start);
	text_print(out, *frame->module ? frame->module : "[unknown]", 0);
	if (*frame->function) {
		fputs(" (", out);
		text_print(out, frame->function, 0);
		fputc(')', out);
	}
	fputc('\n', out);
}

static void print_thread(FILE *out, struct modules *modules, const struct dumped_thread *thread,
			 uint32_t number)
{
	int count = 0;

	fprintf(out, "Thread %u (%u, ", number, thread->tid);
	text_print(out, thread->name, 0);
	fputs(")\n", out);
	for (const struct stack *at = thread->look->stack; at && count < MAX_FRAMES;
	     at = at->caller)
		if (at->frame->kind == FRAME_NATIVE && !(at->frame->flags & FRAME_INLINED))
			print_frame(out, modules, at->frame, count++);
	fputc('\n', out);
}

/* @per_row lines of @text make one line. Tabs stay, since /proc uses them. */
static void print_lines(FILE *out, const char *text, const char *indent, int per_row)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = copy;

	for (int count = 1; rest && *rest; count++) {
		char *line = strsep(&rest, "\n");

		fputs(indent, out);
		while (line) {
			text_print(out, strsep(&line, "\t"), 0);
			fputs(line ? "\t" : "", out);
		}
		if (count % per_row == 0 || !rest || !*rest)
			fputc('\n', out);
	}
}

static void print_header(FILE *out, const struct snapshot *snapshot,
			 const struct dumped_process *process)
{
	const char *uname = snapshot_attachment(snapshot, process, "uname");
	char *top;
	uint64_t pointer = strtoull(snapshot_attachment(snapshot, process, "stack"), &top, 16);

	fputs("[process]\ncrash task:", out);
	text_print(out, process->process->name, 0);
	fprintf(out, "\ncrash pid:%u\ncrash tid:%u\n", process->process->pid,
		process->nr_threads ? process->threads[0]->tid : process->process->pid);
	fprintf(out, "crash stack base:0x%016llx\ncrash stack top:0x%016" PRIx64 "\n",
		strtoull(top, NULL, 16), pointer);
	/* The vendor's mark of a dump on request. No signal was sent. */
	fputs("crash reason: signal 35\nkernel version: ", out);
	print_lines(out, *uname ? uname : "unknown", "", 1);
	fputs("crash registers:\n", out);
	print_lines(out, snapshot_attachment(snapshot, process, "registers"), "    ",
		    REGISTERS_PER_ROW);
}

void render_stackcore(FILE *out, const struct snapshot *snapshot,
		      const struct dumped_process *process)
{
	static const char *const sections[][2] = { { "maps", "maps" },
						   { "system memory", "meminfo" },
						   { "process status", "status" },
						   { "process limits", "limits" } };
	struct modules modules = {};

	print_header(out, snapshot, process);
	parse_maps(snapshot_attachment(snapshot, process, "maps"), &modules);
	fputs("\n[stack]\n", out);
	for (uint32_t i = 0; i < process->nr_threads; i++)
		print_thread(out, &modules, process->threads[i], i + 1);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		fprintf(out, "[%s]\n", sections[i][0]);
		print_lines(out, snapshot_attachment(snapshot, process, sections[i][1]), "", 1);
		fputc('\n', out);
	}
	intern_free(&modules.paths);
	vec_free(&modules.list);
}
