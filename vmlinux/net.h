// SPDX-License-Identifier: MIT
/* Sockets. */
#pragma once

#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define TCP_SYN_SENT 2
#define MSG_PEEK 0x2
#define MSG_ERRQUEUE 0x2000

struct sock {
	__u16 sk_type, sk_protocol;
};

struct tcp_sock {
	__u32 total_retrans;
};

struct socket {
	struct sock *sk;
};
