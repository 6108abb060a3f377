// SPDX-License-Identifier: MIT
#pragma once

#include "shared.h"

enum tcp_total { TCP_SENT, TCP_RECEIVED, TCP_RETRANSMITS, NR_TCP_TOTALS };

/* What a system call does with the descriptor that is its first argument. */
enum tcp_call { TCP_CALL_NONE, TCP_CALL_SEND, TCP_CALL_READ, TCP_CALL_RECVFROM, TCP_CALL_RECVMSG };
#define NR_TCP_CALLS 256

struct tcp_usage {
	struct task_identity identity;
	__u64 totals[NR_TCP_TOTALS];
};
