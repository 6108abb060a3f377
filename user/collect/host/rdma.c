// SPDX-License-Identifier: MIT
/* The table "rdma": the ports of InfiniBand and RoCE adapters, whose traffic bypasses the kernel.
 */
#include "collect/host/sensors.h"

#define CLASS "/sys/class/infiniband"
#define TOTAL(name)                                        \
	{                                                  \
		.total = { "rdma", name, .label = "port" } \
	}
/* The standard counts data in words. */
#define WORD_BYTES 4

static const struct {
	const char *file;
	struct sensor_kind kind;
	double scale;
} files[] = {
	{ "counters/port_rcv_data", TOTAL("rx_bytes"), WORD_BYTES },
	{ "counters/port_xmit_data", TOTAL("tx_bytes"), WORD_BYTES },
	{ "counters/port_rcv_packets", TOTAL("rx_packets") },
	{ "counters/port_xmit_packets", TOTAL("tx_packets") },
	{ "counters/port_rcv_errors", TOTAL("rx_errors") },
	{ "counters/port_xmit_discards", TOTAL("tx_drops") },
	{ "counters/port_xmit_wait", TOTAL("tx_wait_ticks") },
	{ "counters/symbol_error", TOTAL("symbol_errors") },
	{ "counters/link_downed", TOTAL("link_downs") },
	{ "hw_counters/out_of_buffer", TOTAL("rx_drops") },
	{ "hw_counters/out_of_sequence", TOTAL("out_of_sequence_packets") },
	{ "hw_counters/local_ack_timeout_err", TOTAL("ack_timeouts") },
	{ "hw_counters/np_ecn_marked_roce_packets", TOTAL("ecn_marked_packets") },
	{ "hw_counters/np_cnp_sent", TOTAL("cnp_sent") },
	{ "hw_counters/rp_cnp_handled", TOTAL("cnp_handled") },
};

static uint32_t rdma_open(void *state, struct session *session)
{
	AUTO_GLOB glob_t ports = paths_matching(CLASS, "*/ports/*");

	glob_foreach(port, &ports) {
		const char *adapter = *port + strlen(CLASS "/");
		AUTO_FREE char *name = xasprintf("%.*s:%s", (int)strcspn(adapter, "/"), adapter,
						 path_basename(*port));

		for (size_t i = 0; i < ARRAY_SIZE(files); i++)
			sensors_add(
				state, &files[i].kind, name,
				(struct sensor_input){ sysfs_open("%s/%s", *port, files[i].file),
						       files[i].scale });
	}
	if (sensors_open(state, session, "InfiniBand and RoCE", SELDOM_NS))
		return TYPE_BIT(COLLECT_LINK);
	return session_unavailable(session, "InfiniBand and RoCE",
				   "no port in " CLASS " has counters; if there is an adapter, "
				   "load its RDMA driver");
}

const struct collector host_rdma_collector = {
	.name = "InfiniBand and RoCE",
	.types = TYPE_BIT(COLLECT_LINK),
	.open = rdma_open,
	SENSOR_CALLBACKS,
};
