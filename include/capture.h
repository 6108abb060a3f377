// SPDX-License-Identifier: MIT
/* A stack as BPF sends it, and the tables that user space teaches BPF to unwind with. */
#pragma once

#include "python.h"

#define MAX_KERNEL_FRAMES 127
#define STACK_PAGE_BYTES 4096
#define MAX_COPY_PAGES 64
#define CAPTURE_PAYLOAD_BYTES 160

/* Code is learnt in pages of this size. A page's key is (image << IMAGE_SHIFT | address) >> it. */
#define CODE_PAGE_SHIFT 12
#define CODE_PAGE_BYTES (1 << CODE_PAGE_SHIFT)
#define IMAGE_SHIFT 40
#define MAX_PAGE_ROWS 1024
#define MAX_CODE_PAGES 16384
#define NR_ROWS (1 << 19)
#define NR_RULES (1 << 13)
#define NR_RECENT 4096
#define MAX_SPACE_MAPPINGS 128
#define MAX_SPACES 8192

/* Its rule holds up to the next row. */
struct unwind_row {
	__u16 start, rule;
};

/* The value of shared_pages. Rows wrap around at the end of their array. */
struct code_page {
	__u32 first_row, nr_rows;
};

/* The one value of shared_tables, which user space maps. */
struct unwind_tables {
	__s64 copy_budget; /* how many more stacks may be copied for now */
	__u64 code_generation; /* changing it has every Python code object described again */
	/*
	 * BPF's own caches, which save it from following hash chains through cold memory. One word
	 * each, so that CPUs can share them: a key's hash, with a rule's index in the low bits.
	 */
	__u64 recent_rules[NR_RECENT], recent_codes[NR_RECENT / 4];
	struct unwind_rule rules[NR_RULES];
	struct unwind_row rows[NR_ROWS];
};

/* The value of shared_spaces, by pid: the mappings that its stacks have run through, in order. */
struct known_space {
	struct python_process python;
	__u32 execs; /* as in its identity: after another exec, the mappings are stale */
	__u32 nr_mappings;
	struct known_mapping {
		__u64 start, end;
		__u64 to_key; /* added to an address */
	} mappings[MAX_SPACE_MAPPINGS];
};

/* A thread's way back to user space. */
struct user_context {
	struct unwind_cursor cursor;
	struct return_probes probes;
	__u64 thread_pointer;
	__u64 stack_top; /* 0 if the stack is not one that we know */
};

/* RING_STACK_COPY: a page of the stack of the record that follows with the same tid and time. */
struct stack_page {
	__u32 type, tid;
	__u64 time_ns, address;
	__u8 data[STACK_PAGE_BYTES];
};

/* Followed by the kernel's addresses, then the Python frames, then the native ones. */
struct stack_record {
	__u32 type, cpu;
	__u64 time_ns;
	struct task_identity identity;
	__u16 nr_kernel, nr_python, nr_native;
	/* With a native end of WALK_GOES_ON, user space continues from @user. */
	__u8 python_end, native_end;
	struct user_context user;
	__u64 payload[CAPTURE_PAYLOAD_BYTES / 8]; /* the event's own */
};
