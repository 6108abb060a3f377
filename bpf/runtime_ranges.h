// SPDX-License-Identifier: MIT
/* Pairs the starts and ends of ranges, and lets one of them bound the recording. */
#pragma once

#include "runtime_counts.h"

/* The first capture to open starts the recording, and the last to close ends it. */
__noinline int change_captures(int change)
{
	if (change < 0 && control.open_captures <= 0)
		return 0;
	__sync_fetch_and_add(&control.open_captures, change);

	__u32 recording = control.open_captures > 0 ? RECORDING_ON : RECORDING_OVER;

	if (recording != control.recording) {
		control.recording = recording;
		ring_send(&(struct capture_record){ RING_RUNTIME_CAPTURE, recording },
			  sizeof(struct capture_record), true);
	}
	return 0;
}

static __always_inline bool is_trigger(__u64 text)
{
	return control.trigger == CAPTURE_NAMED_RANGE && text == control.trigger_text;
}

__noinline int open_range(struct calling_thread *thread, const struct call *call, __u64 id)
{
	if (!thread || !call)
		return 0;

	struct open_range range = { call->start_ns + call->duration_ns, call->subject };
	__u64 depth = thread->range_depth;

	if (is_trigger(range.text))
		change_captures(1);
	OPAQUE(depth);
	if (id) {
		if (bpf_map_update_elem(&started_ranges, KEY(thread, 0, id), &range, BPF_ANY))
			count_lost_event();
		return 0;
	}
	thread->range_depth++;
	if (depth < MAX_RANGE_DEPTH)
		thread->ranges[depth] = range;
	else
		count_lost_event();
	return 0;
}

/* Turns @call into the range that it ends. With no tool attached ids are 0, and ranges nest. */
__noinline int close_range(struct calling_thread *thread, struct call *call, __u64 id)
{
	if (!thread || !call || (!id && !thread->range_depth))
		return 0;

	struct open_range *range = NULL;
	__u64 depth = id ? 0 : --thread->range_depth;

	OPAQUE(depth);
	if (id)
		range = bpf_map_lookup_elem(&started_ranges, KEY(thread, 0, id));
	else if (depth < MAX_RANGE_DEPTH)
		range = &thread->ranges[depth];
	if (!range)
		return 0;
	call->flags = CALL_IS_RANGE;
	call->subject = range->text;
	call->duration_ns = call->start_ns - range->start_ns;
	call->start_ns = range->start_ns;
	if (id)
		bpf_map_delete_elem(&started_ranges, KEY(thread, 0, id));
	if (control.recording == RECORDING_ON)
		stream_call(thread, call, count_subject(thread, call));
	if (is_trigger(call->subject))
		change_captures(-1);
	return 0;
}
