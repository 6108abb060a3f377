// SPDX-License-Identifier: MIT
#include "collect/msprof_import.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/paths.h"
#include "device/msprof_csv.h"

/* Only the series of a long run (nic, roce, ub, npu_mem) come near it. */
#define MAX_TABLE_BYTES (2 << 20)
/* Older releases have a directory of summaries for each device. */
#define TABLE_FILES "PROF_*/{mindstudio_profiler_output,device_*/summary}/*.csv"

/* Returns whether anything had to go. */
static bool cut_to_whole_lines(struct buffer *text)
{
	if (text->len < MAX_TABLE_BYTES)
		return false;
	for (text->len = MAX_TABLE_BYTES; text->len && !strchr("\r\n", text->data[text->len - 1]);)
		text->len--;
	text->data[text->len] = '\0';
	return true;
}

static bool import_file(struct session *session, const struct msprof_table *table, const char *path)
{
	AUTO_FREE char *name = xasprintf(ATTACHMENT_TABLE_PREFIX "%s", table->name);
	AUTO_BUFFER struct buffer csv = {};
	AUTO_BUFFER struct buffer rows = {};
	int err = file_read(AT_FDCWD, path, MAX_TABLE_BYTES, &csv);
	bool is_cut = cut_to_whole_lines(&csv);
	const char *problem = err ? strerror(-err) :
				    msprof_csv_normalize(table, &csv, MAX_TABLE_BYTES, &rows);

	if (problem) {
		session_warn(session, "msprof", "cannot import %s: %s", path, problem);
		return false;
	}
	is_cut |= cut_to_whole_lines(&rows);
	if (is_cut)
		session_warn(session, "msprof", "the table '%s' has only the first 2 MiB of %s",
			     table->name, path);
	report_write_attachment(session->report,
				&(struct attachment){ .name = name, .text = rows.data });
	return !is_cut;
}

bool msprof_import(struct session *session, const char *directory)
{
	AUTO_GLOB glob_t paths = paths_matching(directory, TABLE_FILES);
	bool has_any = false, is_whole = true;

	glob_foreach(path, &paths) {
		const struct msprof_table *table = msprof_table_of(path_basename(*path));

		has_any |= !!table;
		if (table)
			is_whole &= import_file(session, table, *path);
	}
	if (!has_any)
		session_warn(session, "msprof",
			     "it wrote no CSV files, perhaps for want of its Python tools; try "
			     "'msprof --export=on --output=%s'",
			     directory);
	return has_any && is_whole;
}
