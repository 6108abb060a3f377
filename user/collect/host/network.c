// SPDX-License-Identifier: MIT
/* The table "network": the interfaces of our network namespace that have ever carried anything. */
#include "collect/host/procfile.h"

enum {
	RX_BYTES,
	RX_PACKETS,
	RX_ERRORS,
	RX_DROPS,
	TX_BYTES = 8,
	TX_PACKETS,
	TX_ERRORS,
	TX_DROPS,
	NR_FIELDS
};

#define TOTAL(name)                                   \
	{                                             \
		"network", name, .label = "interface" \
	}

static const struct {
	int field;
	struct metric metric;
} totals[] = {
	{ RX_BYTES, TOTAL("rx_bytes") },     { TX_BYTES, TOTAL("tx_bytes") },
	{ RX_PACKETS, TOTAL("rx_packets") }, { TX_PACKETS, TOTAL("tx_packets") },
	{ RX_DROPS, TOTAL("rx_drops") },     { TX_DROPS, TOTAL("tx_drops") },
	{ RX_ERRORS, TOTAL("rx_errors") },   { TX_ERRORS, TOTAL("tx_errors") },
};

static void network_tick(void *state, struct session *session)
{
	char *text = procfile_read(state, session, EVERY_TICK_NS);
	uint64_t fields[NR_FIELDS];

	for (char *line; (line = scan_line(&text));) {
		const char *name = scan_word(&line);
		uint64_t any = 0;

		if (scan_numbers(&line, fields, NR_FIELDS) < NR_FIELDS)
			continue;
		for (size_t i = 0; i < NR_FIELDS; i++)
			any |= fields[i];
		for (size_t i = 0; i < ARRAY_SIZE(totals); i++)
			(any ? counters_total : counters_sparse_total)(
				session->counters, host_key(&totals[i].metric, name),
				fields[totals[i].field]);
	}
}

static uint32_t network_open(void *state, struct session *session)
{
	return procfile_open(state, session, "network interfaces", "/proc/net/dev", MOUNT_PROC) ?
		       host_network_collector.types :
		       0;
}

const struct collector host_network_collector = {
	.name = "network interfaces",
	.types = TYPE_BIT(COLLECT_LINK),
	.state_size = sizeof(struct procfile),
	.open = network_open,
	.tick = network_tick,
	.close = procfile_close,
};
