// SPDX-License-Identifier: MIT
/* The table "disk", from /proc/diskstats: whole disks that have ever been used. */
#include "base/map.h"
#include "collect/host/procfile.h"

#define SECTOR_BYTES 512

enum {
	READS,
	SECTORS_READ = 2,
	READ_MS,
	WRITES,
	SECTORS_WRITTEN = 6,
	WRITE_MS,
	BUSY_MS = 9,
	NR_FIELDS
};
enum disk_kind { WHOLE_DISK = 1, PARTITION };

static const struct {
	int field;
	uint64_t scale;
	struct metric metric;
} totals[] = {
	{ SECTORS_READ, SECTOR_BYTES, { "disk", "read_bytes", .label = "disk" } },
	{ SECTORS_WRITTEN, SECTOR_BYTES, { "disk", "written_bytes", .label = "disk" } },
	{ READS, 1, { "disk", "reads", .label = "disk" } },
	{ WRITES, 1, { "disk", "writes", .label = "disk" } },
	{ READ_MS, 1, { "disk", "read_wait_s", METRIC_COUNTER, 3, "disk" } },
	{ WRITE_MS, 1, { "disk", "write_wait_s", METRIC_COUNTER, 3, "disk" } },
};
/* Milliseconds per second are tenths of a percent. */
static const struct metric busy_metric = { "disk", "busy_percent", METRIC_GAUGE, 1, "disk" };

struct disks {
	struct procfile stats;
	struct map kinds; /* by the hash of the name */
};

static bool is_partition(struct disks *disks, const char *name)
{
	uint64_t key = hash_bytes(name, strlen(name));

	if (!map_get(&disks->kinds, key)) {
		AUTO_FREE char *path = xasprintf("/sys/class/block/%s/partition", name);

		map_set(&disks->kinds, key, access(path, F_OK) ? WHOLE_DISK : PARTITION);
	}
	return map_get(&disks->kinds, key) == PARTITION;
}

static void disk_tick(void *state, struct session *session)
{
	struct disks *disks = state;
	char *text = procfile_read(&disks->stats, session, OFTEN_NS);
	uint64_t fields[NR_FIELDS];

	for (char *line; (line = scan_line(&text));) {
		scan_numbers(&line, fields, 2); /* major and minor */

		const char *name = scan_word(&line);

		if (scan_numbers(&line, fields, NR_FIELDS) < NR_FIELDS || is_partition(disks, name))
			continue;

		bool is_used = fields[READS] || fields[WRITES];

		for (size_t i = 0; i < ARRAY_SIZE(totals); i++)
			(is_used ? counters_total : counters_sparse_total)(
				session->counters, host_key(&totals[i].metric, name),
				fields[totals[i].field] * totals[i].scale);
		if (is_used)
			counters_rate(session->counters, host_key(&busy_metric, name),
				      fields[BUSY_MS]);
	}
}

static void disk_close(void *state)
{
	struct disks *disks = state;

	procfile_close(&disks->stats);
	map_free(&disks->kinds);
}

static uint32_t disk_open(void *state, struct session *session)
{
	return procfile_open(state, session, "block I/O", "/proc/diskstats", MOUNT_PROC) ?
		       host_disk_collector.types :
		       0;
}

const struct collector host_disk_collector = {
	.name = "block I/O",
	.types = TYPE_BIT(COLLECT_OS),
	.state_size = sizeof(struct disks),
	.open = disk_open,
	.tick = disk_tick,
	.close = disk_close,
};
