// SPDX-License-Identifier: MIT
/* A dump for people: the diagnosis, then one process's threads in full, or a job's merged tree. */
#include <ctype.h>

#include "analysis/frame_label.h"
#include "analysis/phrases.h"
#include "analysis/thread_tree.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "render/dump.h"

#define SCREEN_LINES 40
#define MIN_TREE_LINES 16
#define DEFAULT_WIDTH 100
#define MIN_ROOM 40
#define MAX_NAMES 3
#define MAX_REMARKS 4
#define MAX_INDENT 300

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[1;31m"
#define YELLOW "\033[33m"

/* A job is drawn at the first of these that fits the screen. */
static const struct detail {
	size_t lines_per_chain, branches, depth;
} details[] = {
	{ SIZE_MAX, SIZE_MAX, SIZE_MAX },
	{ 6, 8, 8 },
	{ 4, 4, 3 },
	{ 3, 3, 2 },
	{ 2, 3, 1 },
	{ 2, 2, 1 },
};

struct page {
	FILE *out; /* NULL only counts the lines */
	bool colour, full;
	size_t width, lines, max_lines;
	struct buffer line, indent;

	const struct snapshot *snapshot;
	const struct diagnosis *diagnosis;
	struct thread_tree tree;
	const struct detail *detail;
};

typedef VEC(const struct frame *) frame_list;

#define put(page, ...) buffer_printf(&(page)->line, __VA_ARGS__)

static void print_styled(struct page *page, const char *indent, const char *style, const char *text)
{
	page->lines++;
	if (!page->out)
		return;
	style = page->colour ? style : NULL;
	fprintf(page->out, "%s%s", indent, style ?: "");
	text_print(page->out, text, 0);
	fprintf(page->out, "%s\n", style ? "\033[0m" : "");
}

static void end_line(struct page *page, const char *style)
{
	print_styled(page, buffer_text(&page->indent), style, buffer_text(&page->line));
	buffer_clear(&page->line);
}

/* The last space within @room, but not one between a number and its unit. May be NULL. */
static char *find_break(char *text, size_t room)
{
	for (char *at = text + room; at > text; at--)
		if (*at == ' ' && !isdigit((unsigned char)at[-1]))
			return at;
	return strchr(text + room, ' ');
}

static void end_wrapped(struct page *page, const char *indent, const char *style)
{
	char *rest = page->line.data, *space;

	while (strlen(indent) + text_width(rest) > page->width &&
	       (space = find_break(rest, page->width - strlen(indent)))) {
		*space = '\0';
		print_styled(page, indent, style, rest);
		rest = space + 1;
		indent = "    ";
	}
	print_styled(page, indent, style, rest);
	buffer_clear(&page->line);
}

static void set_indent(struct page *page, size_t keep, const char *more)
{
	page->indent.len = keep;
	buffer_printf(&page->indent, "%s", keep < MAX_INDENT ? more : "");
}

static void print_diagnosis(struct page *page)
{
	const struct diagnosis *diagnosis = page->diagnosis;

	vec_foreach(gap, &diagnosis->gaps) {
		put(page, "%s", *gap);
		end_wrapped(page, "", YELLOW);
	}
	put(page, "%s", diagnosis->headline);
	end_wrapped(page, "", diagnosis->suspects.len ? RED : BOLD);
	put(page, "%c%s.", toupper(*diagnosis->reason), diagnosis->reason + 1);
	end_wrapped(page, "  ", NULL);
	vec_foreach(line, &diagnosis->evidence) {
		put(page, "- %s", *line);
		end_wrapped(page, "  ", NULL);
	}
}

static bool is_users(const struct page *page, const struct frame *frame)
{
	return is_user_code(traits_of_frame(&page->snapshot->traits, frame)->role.origin);
}

static void put_frame(struct page *page, const struct frame *frame)
{
	const char *package = strstr(frame->file, "-packages/");

	if (frame->kind == FRAME_CUT) {
		put(page, "[truncated: %s]", frame->file);
		return;
	}
	(page->full ? frame_append_function : phrase_function)(&page->line, frame);
	if (*frame->file)
		put(page, "  %s:%u",
		    package && !page->full ? strchr(package, '/') + 1 : frame->file, frame->line);
	else if (*frame->function && *frame->module)
		put(page, "  [%s]", path_basename(frame->module));
	put(page, "%s%s", frame->flags & FRAME_INLINED ? " (inlined)" : "",
	    frame->flags & FRAME_GUESSED ? " (guessed)" : "");
}

/* "a > b > c", or in too little room "a > ... > c": the innermost calls say most. */
static void put_run(struct page *page, const struct frame *const *frames, size_t count)
{
	size_t room = MAX(page->width, page->indent.len + MIN_ROOM) - page->indent.len;
	AUTO_BUFFER struct buffer name = {};
	size_t from = count;

	phrase_function(&page->line, frames[0]);
	for (size_t used = page->line.len + strlen(" > ..."); from > 1; from--) {
		buffer_clear(&name);
		phrase_function(&name, frames[from - 1]);
		used += name.len + strlen(" > ");
		if (used > room && from < count)
			break;
	}
	put(page, "%s", from > 1 ? " > ..." : "");
	for (; from < count; from++) {
		put(page, " > ");
		phrase_function(&page->line, frames[from]);
	}
}

/* How many frames from @at share a line: a job's library calls do, and so does recursion. */
static size_t run_length(const struct page *page, const frame_list *frames, size_t at)
{
	const struct frame *first = frames->items[at];
	bool joins = page->snapshot->processes.len > 1 && first->kind != FRAME_CUT &&
		     !is_users(page, first);
	size_t end = at + 1;

	while (!page->full && end < frames->len &&
	       (joins ? !is_users(page, frames->items[end]) : frames->items[end] == first))
		end++;
	return end - at;
}

/* @frames run outermost first. */
static void print_frames(struct page *page, const frame_list *frames)
{
	size_t lines = 0, limit = page->detail->lines_per_chain;

	for (size_t at = 0; at < frames->len; at += run_length(page, frames, at))
		lines++;
	for (size_t at = 0, count; at < frames->len; at += count, lines--) {
		const struct frame *frame = frames->items[at];

		count = run_length(page, frames, at);
		if (lines > limit)
			continue;
		put(page, "%s", at && lines == limit ? "... > " : "");
		if (frames->items[at + count - 1] != frame) {
			put_run(page, frames->items + at, count);
		} else {
			put_frame(page, frame);
			if (count > 1)
				put(page, " (%zu times)", count);
		}
		end_line(page, is_users(page, frame) ? NULL : DIM);
		limit = lines == limit ? SIZE_MAX : limit;
	}
}

/* The first few distinct names. Those that differ only in a number count as one. */
static void put_names(struct page *page, const thread_list *threads)
{
	struct intern stems = {};

	vec_foreach(thread, threads) {
		const char *name = thread_display_name(*thread);
		size_t known = stems.entries.len;

		if (intern_add(&stems, name, strcspn(name, "0123456789")) != known)
			continue;
		put(page, "%s%s", known ? ", " : "", known < MAX_NAMES ? name : "...");
		if (known == MAX_NAMES)
			break;
	}
	intern_free(&stems);
}

static void put_state(struct page *page, const thread_list *threads)
{
	const struct dumped_thread *first = threads->items[0];
	uint64_t shortest_ns = UINT64_MAX, longest_ns = 0;
	bool same_object = true;

	vec_foreach(thread, threads) {
		const struct look *look = (*thread)->look;

		shortest_ns = MIN(shortest_ns, look_blocked_ns(look));
		longest_ns = MAX(longest_ns, look_blocked_ns(look));
		same_object &= look->object == first->look->object &&
			       look->owner_tid == first->look->owner_tid;
	}
	phrase_state(&page->line, page->snapshot, first->look, same_object);
	phrase_time(&page->line, shortest_ns, longest_ns);
	if (first->look->flags & THREAD_HOLDS_GIL)
		put(page, ", holds the GIL");
	if (first->motion)
		put(page, ", %s", motion_names[first->motion]);
	if (first->look->flags & THREAD_MOVED)
		put(page, ", ran while it was read");
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void print_thread_block(struct page *page, uint32_t leaf)
{
	const thread_list *threads = &page->tree.threads.items[leaf];
	const struct call_node *nodes = page->tree.calls.nodes.items;
	frame_list frames = {};
	id_ranges tids = {};

	vec_foreach(thread, threads)
		ranges_add(&tids, (*thread)->tid);
	end_line(page, NULL);
	if (threads->len > 1)
		put(page, "%s threads, ", format_count(threads->len).text);
	else
		put(page, "Thread ");
	ranges_format(&page->line, &tids, page->full ? 0 : MAX_NAMES);
	put(page, " (");
	put_names(page, threads);
	put(page, "): ");
	put_state(page, threads);
	end_line(page, BOLD);

	size_t depth = 0;

	for (uint32_t at = nodes[leaf].parent; nodes[at].frame; at = nodes[at].parent)
		depth++;
	for (uint32_t at = nodes[leaf].parent; depth; at = nodes[at].parent)
		*vec_slot(&frames, --depth) = nodes[at].frame;
	set_indent(page, 0, "    ");
	print_frames(page, &frames);
	set_indent(page, 0, "");
	vec_free(&frames);
	vec_free(&tids);
}

static void print_threads(struct page *page)
{
	for (uint32_t node = 0; node < page->tree.calls.nodes.len; node++)
		if (page->tree.threads.items[node].len)
			print_thread_block(page, node);
}

/* A child of a node, with what decides its place among the others. */
struct branch {
	uint32_t node;
	size_t members, suspects;
};
typedef VEC(struct branch) branch_list;

static int compare_branches(const void *left, const void *right)
{
	const struct branch *a = left, *b = right;

	return COMPARE(!a->suspects, !b->suspects)     ?:
		       COMPARE(b->members, a->members) ?:
							 COMPARE(a->node, b->node);
}

static void list_branches(const struct page *page, uint32_t node, branch_list *out)
{
	call_tree_foreach_child(child, &page->tree.calls, node) {
		struct branch branch = { child };

		members_foreach(index, &page->tree.calls.nodes.items[child].members) {
			branch.members++;
			branch.suspects += page->diagnosis->standings[index].is_suspect;
		}
		vec_push(out, branch);
	}
	vec_sort(out, compare_branches);
}

static void print_leaf(struct page *page, uint32_t node)
{
	const thread_list *threads = &page->tree.threads.items[node];
	const struct dumped_thread *first = threads->items[0];

	put(page, "= ");
	if (first != first->process->threads[0] || threads->len == 1) {
		if (threads->len == 1)
			put(page, "thread %u (", first->tid);
		else
			put(page, "%s threads (", format_count(threads->len).text);
		put_names(page, threads);
		put(page, "): ");
	}
	put_state(page, threads);
	end_line(page, NULL);
}

static void print_omitted(struct page *page, const struct branch *branches, size_t count)
{
	VEC(uint32_t) indexes = {};
	id_ranges members = {};

	for (size_t i = 0; i < count; i++)
		members_foreach(index, &page->tree.calls.nodes.items[branches[i].node].members)
			vec_push(&indexes, index);
	vec_sort(&indexes, compare_ids);
	vec_foreach(index, &indexes)
		ranges_add(&members, *index);
	put(page, "`- ");
	phrase_set(&page->line, page->snapshot, &members);
	put(page, " on %s %s not shown", format_count(count).text,
	    plural(count, "branch", "branches"));
	end_line(page, DIM);
	vec_free(&indexes);
	vec_free(&members);
}

static void print_subtree(struct page *page, uint32_t node, size_t depth, bool marked);

static void print_branches(struct page *page, uint32_t node, size_t depth, bool marked)
{
	size_t indent = page->indent.len, shown = 0;
	branch_list branches = {};

	list_branches(page, node, &branches);
	for (; shown < MIN(branches.len, page->detail->branches); shown++) {
		const struct branch *branch = &branches.items[shown];
		bool last = shown + 1 == branches.len, guilty = branch->suspects == branch->members;

		if (page->lines > page->max_lines ||
		    (depth >= page->detail->depth && (marked || !branch->suspects)))
			break;
		put(page, "%s", last ? "`- " : "+- ");
		phrase_set(&page->line, page->snapshot,
			   &page->tree.calls.nodes.items[branch->node].members);
		put(page, "%s", guilty && !marked ? "  <-- SUSPECT" : "");
		end_line(page, guilty && !marked ? RED : BOLD);
		set_indent(page, indent, last ? "   " : "|  ");
		print_subtree(page, branch->node, depth + 1, marked || guilty);
		set_indent(page, indent, "");
	}
	if (shown < branches.len)
		print_omitted(page, branches.items + shown, branches.len - shown);
	vec_free(&branches);
}

static void print_subtree(struct page *page, uint32_t node, size_t depth, bool marked)
{
	const struct call_node *nodes = page->tree.calls.nodes.items;
	frame_list chain = {};

	for (;; node = nodes[node].first_child) {
		if (nodes[node].frame)
			vec_push(&chain, nodes[node].frame);
		if (!nodes[node].first_child || nodes[nodes[node].first_child].next_sibling)
			break;
	}
	print_frames(page, &chain);
	vec_free(&chain);
	if (nodes[node].first_child)
		print_branches(page, node, depth, marked);
	else
		print_leaf(page, node);
}

static void print_sections(struct page *page)
{
	static const char *const titles[NR_SECTIONS] = { "Main threads", "Other threads",
							 "Other processes" };

	for (int section = 0; section < NR_SECTIONS; section++) {
		const struct call_node *node =
			&page->tree.calls.nodes.items[page->tree.sections[section]];

		if (!node->first_child)
			continue;
		end_line(page, NULL);
		put(page, "%s ", titles[section]);
		phrase_set(&page->line, page->snapshot, &node->members);
		end_line(page, BOLD);
		set_indent(page, 0, "  ");
		print_subtree(page, page->tree.sections[section], 0, false);
		set_indent(page, 0, "");
	}
}

static void print_title(struct page *page)
{
	const struct snapshot *snapshot = page->snapshot;
	const struct dumped_process *first = snapshot->processes.items[0];
	size_t count = snapshot->nr_ranks ?: snapshot->processes.len;
	char when[32];

	if (snapshot->processes.len > 1) {
		put(page, "%s %s", format_count(count).text,
		    snapshot->nr_ranks ? plural(count, "rank", "ranks") : "processes");
	} else {
		put(page, "Process %u (%s", first->process->pid, first->process->name);
		if (first->rank != RANK_NONE)
			put(page, ", rank %d", first->rank);
		put(page, "%s%s)", *first->dump.python ? ", Python " : "", first->dump.python);
	}
	put(page, ", %s %s, on ", format_count(snapshot->threads.len).text,
	    plural(snapshot->threads.len, "thread", "threads"));
	if (snapshot->nr_hosts > 1)
		put(page, "%s hosts", format_count(snapshot->nr_hosts).text);
	else
		put(page, "%s", first->host);
	clock_format(snapshot->time_ns, "%F %T", when, sizeof(when));
	put(page, " at %s; innermost call last", when);
	end_wrapped(page, "", NULL);
}

static void print_remarks(struct page *page)
{
	size_t limit = page->full ? SIZE_MAX : MAX_REMARKS, shown = 0;
	struct map said = {};

	vec_foreach(entry, &page->snapshot->processes) {
		const struct process_dump *dump = &(*entry)->dump;
		bool is_news = *dump->note && !map_get(&said, (uintptr_t)dump->note);

		if ((!is_news && !dump->tracer_pid) || shown++ >= limit)
			continue;
		map_set(&said, (uintptr_t)dump->note, true);
		put(page, "Note on ");
		phrase_process(&page->line, *entry);
		put(page, ": %s", dump->note);
		if (dump->tracer_pid)
			put(page, "%straced by pid %u", *dump->note ? "; " : "", dump->tracer_pid);
		end_wrapped(page, "", NULL);
	}
	vec_foreach(note, &page->snapshot->warnings) {
		if (map_get(&said, (uintptr_t)note->text) || shown++ >= limit)
			continue;
		map_set(&said, (uintptr_t)note->text, true);
		put(page, "Warning: %s: %s", note->subject, note->text);
		end_wrapped(page, "", NULL);
	}
	map_free(&said);
}

static void print_footer(struct page *page)
{
	size_t idle = page->tree.idle.len, folded = ranges_count(&page->tree.folded_processes);

	end_line(page, NULL);
	print_remarks(page);
	if (page->full)
		return;
	put(page, "--full adds ");
	if (idle) {
		put(page, "%s idle %s (", format_count(idle).text,
		    plural(idle, "thread", "threads"));
		put_names(page, &page->tree.idle);
		put(page, "), ");
	}
	if (folded)
		put(page, "%s other %s, ", format_count(folded).text,
		    plural(folded, "process", "processes"));
	put(page, "%severy frame.", idle || folded ? "and " : "");
	end_wrapped(page, "", DIM);
}

static void fit_to_screen(struct page *page)
{
	size_t lines_above = page->lines;
	FILE *out = page->out;

	page->out = NULL;
	print_footer(page);

	size_t others = page->lines;

	page->max_lines = MAX(SCREEN_LINES, others + MIN_TREE_LINES);
	for (; page->detail < details + ARRAY_SIZE(details) - 1; page->detail++) {
		page->lines = others;
		print_sections(page);
		if (page->lines <= page->max_lines)
			break;
	}
	page->out = out;
	page->lines = lines_above;
	page->max_lines = SIZE_MAX;
}

static struct page page_of(FILE *out, const struct diagnosis *diagnosis)
{
	return (struct page){ .out = out,
			      .colour = terminal_has_colour(out),
			      .width = MAX(terminal_width(out) ?: DEFAULT_WIDTH, MIN_ROOM),
			      .max_lines = SIZE_MAX,
			      .diagnosis = diagnosis,
			      .detail = details };
}

void render_diagnosis_text(FILE *out, const struct diagnosis *diagnosis)
{
	struct page page = page_of(out, diagnosis);

	print_diagnosis(&page);
	buffer_free(&page.line);
}

void render_dump_text(FILE *out, const struct findings *findings, bool full)
{
	struct page page = page_of(out, &findings->diagnosis);

	page.snapshot = &findings->snapshot;
	page.full = full;
	print_diagnosis(&page);
	if (page.snapshot->processes.len) {
		thread_tree_build(findings, full, &page.tree);
		end_line(&page, NULL);
		print_title(&page);
		if (page.snapshot->nr_ranks > 1 && !full)
			fit_to_screen(&page);
		(page.snapshot->processes.len > 1 ? print_sections : print_threads)(&page);
		print_footer(&page);
		thread_tree_free(&page.tree);
	}
	buffer_free(&page.line);
	buffer_free(&page.indent);
}
