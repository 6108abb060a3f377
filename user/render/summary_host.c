// SPDX-License-Identifier: MIT
#include "render/summary_host.h"

#include "base/text.h"
#include "render/tables.h"

#define INDENT "  "
#define SEPARATOR "; "

/*
 * A few words on the row that is largest in the first of @columns, unless that is below @at_least.
 * Each '@' stands for the next column, and '#' for the row's @label.
 */
static const struct remark {
	const char *text, *table, *label;
	const char *columns[3];
	double at_least;
} remarks[] = {
	{ "CPUs @% busy", "system", NULL, { "cpu_busy_percent" } },
	{ "busiest core # at @%", "cpu", "cpu", { "busy_percent" } },
	{ "memory up to @ of @", "system_memory", NULL, { "max_used_bytes", "total_bytes" } },
	{ "run-queue wait p50 @, p99 @", "runqueue", NULL, { "p50_ns", "p99_ns" } },
	{ "# pressure @%", "pressure", "resource", { "some_percent" }, 1 },
	{ "@ reclaim stalls", "paging", NULL, { "reclaim_stalls" }, 1 },
	{ "OOM kills: @", "paging", NULL, { "oom_kills" }, 1 },
	{ "# @% busy, read @, wrote @",
	  "disk",
	  "disk",
	  { "busy_percent", "read_bytes", "written_bytes" },
	  1 },
	{ "# received @, sent @", "network", "interface", { "rx_bytes", "tx_bytes" }, 1 },
	{ "# received @, sent @", "rdma", "port", { "rx_bytes", "tx_bytes" } },
	{ "# had @ TCP retransmits", "tcp", "name", { "retransmits" }, 1 },
	{ "DRAM read @, wrote @", "dram", NULL, { "read_bytes_per_s", "written_bytes_per_s" } },
	{ "device # @% busy", "device_cores", "device", { "busy_percent" } },
	{ "AI # mac_ratio @", "ai_core_utilization", "Core ID", { "mac_ratio" } },
	{ "device # tensor cores @%", "device_cores", "device", { "tensor_percent" } },
	{ "device # memory up to @ of @",
	  "device_dram",
	  "device",
	  { "max_used_bytes", "total_bytes" } },
	{ "device # @ W", "device_power", "device", { "power_w" } },
	{ "device # throttled by heat @%",
	  "device_power",
	  "device",
	  { "thermal_throttled_percent" },
	  1 },
	{ "# @ W", "power", "sensor", { "power_w" } },
};

static const struct row *largest_row(const struct table *table, const struct remark *remark)
{
	const struct row *largest = NULL;
	double most = remark->at_least;

	vec_foreach(row, &table->rows) {
		struct cell cell = table_get(table, *row, remark->columns[0]);

		if (cell.type != CELL_NULL && cell_number(cell) >= most) {
			largest = *row;
			most = cell_number(cell);
		}
	}
	return largest;
}

static void word_remark(const struct tables *tables, const struct remark *remark,
			struct buffer *out)
{
	const struct table *table = tables_find(tables, remark->table);
	const struct row *row = table ? largest_row(table, remark) : NULL;
	const char *const *next = remark->columns;
	char text[48];

	for (const char *at = remark->text; row && *at; at++) {
		const char *column = *at == '@' ? *next++ : *at == '#' ? remark->label : NULL;

		if (!column) {
			buffer_append(out, at, 1);
			continue;
		}
		render_cell_text(text, sizeof(text), column, table_get(table, row, column));
		text_make_printable(text);
		buffer_printf(out, "%s", text);
	}
}

void summarize_host(const struct tables *tables, size_t width, struct buffer *out)
{
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(remarks); i++) {
		AUTO_BUFFER struct buffer words = {};

		word_remark(tables, &remarks[i], &words);
		if (!words.len)
			continue;
		if (used && used + strlen(SEPARATOR) + words.len > width) {
			buffer_printf(out, "\n");
			used = 0;
		}
		buffer_printf(out, "%s%s", used ? SEPARATOR : INDENT, words.data);
		used += strlen(used ? SEPARATOR : INDENT) + words.len;
	}
	if (used)
		buffer_printf(out, "\n");
}
