// SPDX-License-Identifier: MIT
/*
 * Rows go into a ring, and the oldest pages give way when it wraps. They are withdrawn well
 * before their rows are overwritten, so a walk that is under way never reads a mixture.
 */
#include "stack/teacher.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "kernel/features.h"
#include "stack/raw_stack.h"

#define SAFETY_ROWS (2 * MAX_PAGE_ROWS)
/* Small enough for a test to overrun. */
#define TIGHT_ROWS (SAFETY_ROWS + MAX_PAGE_ROWS)
/* A page whose guesses keep failing is left to user space. */
#define MAX_LESSONS_PER_PAGE 32
#define SETTLE_NS NS_PER_S

struct page {
	uint64_t key, first_row; /* rows count up without wrapping */
	uint32_t nr_rows, lessons;
};

struct teacher {
	int spaces_fd, pages_fd;
	struct unwind_tables *tables;
	struct intern rules;
	struct map spaces; /* our copy of shared_spaces */

	struct page queue[MAX_CODE_PAGES];
	uint64_t oldest, next; /* positions in the queue, without wrapping */
	struct map positions; /* by key, plus 1 */
	uint64_t next_row, row_budget, evictions;
};

int teacher_open(const struct programs *programs, struct teacher **out)
{
	void *tables = mmap(NULL, sizeof(struct unwind_tables), PROT_READ | PROT_WRITE, MAP_SHARED,
			    programs_map(programs, "shared_tables"), 0);

	if (tables == MAP_FAILED)
		return -errno;

	struct teacher *teacher = xcalloc(1, sizeof(*teacher));

	teacher->tables = tables;
	teacher->spaces_fd = programs_map(programs, "shared_spaces");
	teacher->pages_fd = programs_map(programs, "shared_pages");
	teacher->row_budget = kernel_feature_disabled("unwind_rows") ? TIGHT_ROWS : NR_ROWS;
	intern_add(&teacher->rules, &(struct unwind_rule){ RULE_NONE }, sizeof(struct unwind_rule));
	*out = teacher;
	return 0;
}

void teacher_close(struct teacher *teacher)
{
	if (!teacher)
		return;
	munmap(teacher->tables, sizeof(*teacher->tables));
	intern_free(&teacher->rules);
	map_free_all(&teacher->spaces);
	map_free(&teacher->positions);
	free(teacher);
}

void teacher_allow_copies(struct teacher *teacher, int64_t count)
{
	__atomic_store_n(&teacher->tables->copy_budget, count, __ATOMIC_RELAXED);
}

void teacher_forget_codes(struct teacher *teacher)
{
	teacher->tables->code_generation++;
}

uint64_t teacher_evictions(const struct teacher *teacher)
{
	return teacher->evictions;
}

static uint16_t rule_index(struct teacher *teacher, const struct unwind_rule *rule)
{
	size_t known = teacher->rules.entries.len;
	uint32_t index = intern_add(&teacher->rules, rule, sizeof(*rule));

	if (index >= NR_RULES)
		return 0;
	if (index == known)
		teacher->tables->rules[index] = *rule;
	return index;
}

static const struct page *find_page(const struct teacher *teacher, uint64_t key)
{
	uint64_t position = map_get(&teacher->positions, key);

	return position ? teacher->queue + (position - 1) % MAX_CODE_PAGES : NULL;
}

static void make_room(struct teacher *teacher, size_t nr_rows)
{
	for (; teacher->oldest < teacher->next; teacher->oldest++) {
		const struct page *page = &teacher->queue[teacher->oldest % MAX_CODE_PAGES];

		if (teacher->next - teacher->oldest < MAX_CODE_PAGES &&
		    teacher->next_row + nr_rows + SAFETY_ROWS <=
			    page->first_row + teacher->row_budget)
			break;
		if (find_page(teacher, page->key) != page)
			continue;
		bpf_map_delete_elem(teacher->pages_fd, &page->key);
		map_remove(&teacher->positions, page->key);
		teacher->evictions++;
	}
}

static void publish(struct teacher *teacher, uint64_t key, const cfi_rows *rows, uint32_t lessons)
{
	struct code_page entry = { teacher->next_row % NR_ROWS, MIN(rows->len, MAX_PAGE_ROWS) };

	make_room(teacher, entry.nr_rows);
	for (size_t i = 0; i < entry.nr_rows; i++) {
		bool overflows = i + 1 == entry.nr_rows && rows->len > entry.nr_rows;

		teacher->tables->rows[(entry.first_row + i) % NR_ROWS] = (struct unwind_row){
			rows->items[i].start % CODE_PAGE_BYTES,
			overflows ? 0 : rule_index(teacher, &rows->items[i].rule),
		};
	}
	teacher->queue[teacher->next++ % MAX_CODE_PAGES] =
		(struct page){ key, teacher->next_row, entry.nr_rows, lessons };
	map_set(&teacher->positions, key, teacher->next);
	teacher->next_row += entry.nr_rows;
	bpf_map_update_elem(teacher->pages_fd, &key, &entry, BPF_ANY);
}

static uint64_t page_key(const struct location *at)
{
	return (((uint64_t)at->image->id << IMAGE_SHIFT) + at->address) >> CODE_PAGE_SHIFT;
}

static uint64_t page_start(const struct location *at)
{
	return at->address & ~(uint64_t)(CODE_PAGE_BYTES - 1);
}

static void teach_page(struct teacher *teacher, const struct location *at)
{
	cfi_rows rows = {};

	if (map_get(&teacher->positions, page_key(at)))
		return;
	image_rows(at->image, page_start(at), page_start(at) + CODE_PAGE_BYTES, &rows);
	publish(teacher, page_key(at), &rows, 0);
	vec_free(&rows);
}

/* The lesson replaces the row that it was learnt in, within its function, unless that is CFI's. */
static bool patch_row(const struct lesson *lesson, struct cfi_row row, uint64_t row_end,
		      cfi_rows *out)
{
	uint64_t address = lesson->at.address;

	if (address < row.start || address >= row_end ||
	    (row.rule.kind != RULE_NONE && !(row.rule.flags & RULE_GUESSED)) ||
	    memcmp(&row.rule, &lesson->rule, sizeof(row.rule)) == 0) {
		vec_push(out, row);
		return false;
	}
	if (lesson->start > row.start)
		vec_push(out, row);
	vec_push(out, (struct cfi_row){ MAX(lesson->start, row.start), lesson->rule });
	if (lesson->end < row_end)
		vec_push(out, (struct cfi_row){ lesson->end, row.rule });
	return true;
}

static void teach_lesson(struct teacher *teacher, const struct lesson *lesson)
{
	const struct page *page = find_page(teacher, page_key(&lesson->at));
	const struct unwind_tables *tables = teacher->tables;
	uint64_t start = page_start(&lesson->at);
	bool changed = false;
	cfi_rows rows = {};

	if (!map_get(&teacher->positions, page_key(&lesson->at)) ||
	    page->lessons == MAX_LESSONS_PER_PAGE || lesson->start > lesson->at.address ||
	    image_rule(lesson->at.image, lesson->at.address))
		return;
	for (size_t i = 0; i < page->nr_rows; i++) {
		struct unwind_row row = tables->rows[(page->first_row + i) % NR_ROWS];
		uint64_t end = i + 1 < page->nr_rows ?
				       tables->rows[(page->first_row + i + 1) % NR_ROWS].start :
				       CODE_PAGE_BYTES;

		changed |= patch_row(lesson,
				     (struct cfi_row){ start + row.start, tables->rules[row.rule] },
				     start + end, &rows);
	}
	if (changed)
		publish(teacher, page->key, &rows, page->lessons + 1);
	vec_free(&rows);
}

static void clear_mappings(struct known_space *space, size_t from)
{
	/* The search in BPF subtracts, so "above everything" must stay below the sign bit. */
	for (size_t i = from; i < MAX_SPACE_MAPPINGS; i++)
		space->mappings[i] = (struct known_mapping){ INT64_MAX, INT64_MAX };
	space->nr_mappings = from;
}

static struct known_space *get_space(struct teacher *teacher, uint32_t pid)
{
	struct known_space *space = map_get_pointer(&teacher->spaces, pid);

	if (!space) {
		space = xcalloc(1, sizeof(*space));
		clear_mappings(space, 0);
		map_set_pointer(&teacher->spaces, pid, space);
	}
	return space;
}

static void publish_space(struct teacher *teacher, uint32_t pid, const struct known_space *space)
{
	bpf_map_update_elem(teacher->spaces_fd, &pid, space, BPF_ANY);
}

static bool remove_overlaps(struct known_space *space, uint64_t start, uint64_t end)
{
	size_t kept = 0, before = space->nr_mappings;

	for (size_t i = 0; i < before; i++)
		if (space->mappings[i].end <= start || space->mappings[i].start >= end)
			space->mappings[kept++] = space->mappings[i];
	if (kept < before)
		clear_mappings(space, kept);
	return kept < before;
}

static bool add_mapping(struct known_space *space, const struct location *at)
{
	struct known_mapping mapping = {
		at->mapping->start,
		at->mapping->end,
		((uint64_t)at->image->id << IMAGE_SHIFT) - image_bias(at->image, at->mapping),
	};
	size_t position = 0;

	for (size_t i = 0; i < space->nr_mappings; i++)
		if (memcmp(&space->mappings[i], &mapping, sizeof(mapping)) == 0)
			return false;
	remove_overlaps(space, mapping.start, mapping.end);
	/* A process may map any number; those still in use are simply learnt again. */
	if (space->nr_mappings == MAX_SPACE_MAPPINGS)
		clear_mappings(space, 0);
	while (position < space->nr_mappings && space->mappings[position].start < mapping.start)
		position++;
	memmove(&space->mappings[position + 1], &space->mappings[position],
		(space->nr_mappings++ - position) * sizeof(mapping));
	space->mappings[position] = mapping;
	return true;
}

/* In a process that swaps libraries, a new one would soon leave stale rows in its turn. */
static bool is_likely_to_stay(const struct view *view, const struct mapping *mapping)
{
	uint64_t withdrawn_ns = view->space->withdrawn_ns;

	return !mapping->died_ns &&
	       (!withdrawn_ns || view->time_ns >= MIN(withdrawn_ns, mapping->born_ns) + SETTLE_NS);
}

void teacher_teach(struct teacher *teacher, const struct view *view, const struct native_walk *walk,
		   const struct task_identity *process)
{
	struct known_space *space = process ? get_space(teacher, process->pid) : NULL;
	const struct mapping *previous = NULL;
	bool changed = space && space->execs != process->execs;

	if (changed)
		space->execs = process->execs;
	vec_foreach(frame, &walk->frames) {
		struct location at = view_locate(view, native_code_address(frame));

		if (!at.image || at.address >> IMAGE_SHIFT)
			continue;
		teach_page(teacher, &at);
		if (space && at.mapping != previous && is_likely_to_stay(view, at.mapping))
			changed |= add_mapping(space, &at);
		previous = at.mapping;
	}
	vec_foreach(lesson, &walk->lessons)
		teach_lesson(teacher, lesson);
	if (changed)
		publish_space(teacher, process->pid, space);
}

void teacher_end_space(struct teacher *teacher, uint32_t pid)
{
	struct known_space *space = map_get_pointer(&teacher->spaces, pid);

	if (!space)
		return;
	bpf_map_delete_elem(teacher->spaces_fd, &pid);
	map_remove(&teacher->spaces, pid);
	free(space);
}

void teacher_begin_space(struct teacher *teacher, uint32_t pid, uint32_t parent_pid)
{
	const struct known_space *parent = map_get_pointer(&teacher->spaces, parent_pid);

	teacher_end_space(teacher, pid);
	/* Other children learn their few mappings from their first stack, if they live to have one.
	 */
	if (parent && parent->python.runtime && parent_pid != pid) {
		*get_space(teacher, pid) = *parent;
		publish_space(teacher, pid, parent);
	}
}

void teacher_set_python(struct teacher *teacher, uint32_t pid, const struct python_process *python)
{
	struct known_space *space = get_space(teacher, pid);

	space->python = *python;
	publish_space(teacher, pid, space);
}

void teacher_unmap(struct teacher *teacher, struct space *space, struct mapping *mapping)
{
	struct known_space *known = map_get_pointer(&teacher->spaces, space->pid);

	if (known && remove_overlaps(known, mapping->start, mapping->end)) {
		publish_space(teacher, space->pid, known);
		space->withdrawn_ns = clock_now_ns();
	}
	/* Several may have come and gone at that address before we heard of the first. */
	if (mapping->born_ns < space->withdrawn_ns)
		mapping->misread_until_ns = space->withdrawn_ns;
}

size_t teacher_first_misread_frame(const struct view *view, const struct native_frame *frames,
				   size_t count)
{
	if (!view->space || view->time_ns >= view->space->withdrawn_ns)
		return count;
	for (size_t i = 0; i < count; i++) {
		const struct mapping *mapping =
			space_find(view->space, native_code_address(&frames[i]), view->time_ns);

		if (mapping && view->time_ns < mapping->misread_until_ns)
			return i;
	}
	return count;
}
