// SPDX-License-Identifier: MIT
/* Fields are read one statement at a time: C leaves the order within an initializer open. */
#include "report/decoder.h"

#define MAX_DECIMALS 18

#define VISIT(decoder, callback, record)                       \
	for (size_t i_ = 0; i_ < (decoder)->nr_visitors; i_++) \
		if ((decoder)->visitors[i_].callback)          \
	(decoder)->visitors[i_].callback((decoder)->visitors[i_].context, record)

static const void *lookup(const struct decoder *decoder, enum record_type type, uint64_t id)
{
	if (!id || id > decoder->definitions[type].len)
		return NULL;
	return decoder->definitions[type].items[id - 1];
}

static const char *literal(struct decoder *decoder, const char *text)
{
	return catalog_string(decoder->catalog, text, strlen(text));
}

static const char *string_by_id(struct decoder *decoder, uint64_t id)
{
	if (!id)
		return decoder->empty;
	return lookup(decoder, RECORD_STRING, id) ?: literal(decoder, "[lost]");
}

static const char *read_string(struct decoder *decoder, struct reader *in)
{
	return string_by_id(decoder, reader_varint(in));
}

static const struct frame *lost_frame(struct decoder *decoder)
{
	struct frame frame = {
		.kind = FRAME_CUT,
		.function = literal(decoder, "[truncated]"),
		.module = decoder->empty,
		.file = literal(decoder, "the report is damaged"),
	};

	return catalog_frame(decoder->catalog, &frame);
}

static const struct stack *read_stack(struct decoder *decoder, struct reader *in)
{
	uint64_t id = reader_varint(in);

	if (!id)
		return NULL;
	return lookup(decoder, RECORD_STACK, id) ?:
		       catalog_stack(decoder->catalog, NULL, lost_frame(decoder));
}

/* Stands in for a process whose definition was lost, so that its records still count. */
static const struct process *lost_process(struct decoder *decoder)
{
	struct process process = {
		.source = decoder->source,
		.name = literal(decoder, "[lost]"),
		.rank = RANK_NONE,
		.local_rank = RANK_NONE,
		.job = decoder->empty,
		.pod = decoder->empty,
	};

	return catalog_process(decoder->catalog, &process);
}

static const struct process *read_optional_process(struct decoder *decoder, struct reader *in)
{
	uint64_t id = reader_varint(in);

	return id ? lookup(decoder, RECORD_PROCESS, id) ?: lost_process(decoder) : NULL;
}

static const struct process *read_process(struct decoder *decoder, struct reader *in)
{
	return read_optional_process(decoder, in) ?: lost_process(decoder);
}

static const struct thread *thread_by_id(struct decoder *decoder, uint64_t id)
{
	struct thread *thread = (struct thread *)lookup(decoder, RECORD_THREAD, id);

	if (!thread) {
		const struct process *process = lost_process(decoder);

		return catalog_thread(decoder->catalog, &(struct thread){ .process = process,
									  .name = process->name });
	}
	thread->name = decoder->thread_names.items[id - 1];
	return thread;
}

static uint64_t read_time(struct decoder *decoder, struct reader *in)
{
	decoder->time_ns += reader_zigzag(in);
	return decoder->time_ns;
}

static bool wants_process(const struct decoder *decoder, const struct process *process)
{
	return !process || report_filter_passes(decoder->filter, process);
}

static bool wants(const struct decoder *decoder, const struct process *process, uint64_t time_ns,
		  uint64_t duration_ns)
{
	const struct report_filter *filter = decoder->filter;

	return time_ns + duration_ns >= filter->from_ns &&
	       (!filter->to_ns || time_ns < filter->to_ns) && wants_process(decoder, process);
}

static void add_definition(struct decoder *decoder, enum record_type type, const void *object)
{
	if (decoder->definitions[type].len < MAX_SEGMENT_IDS)
		vec_push(&decoder->definitions[type], object);
}

static void define_string(struct decoder *decoder, struct reader *in)
{
	add_definition(decoder, RECORD_STRING,
		       catalog_string(decoder->catalog, in->pos,
				      MIN(reader_left(in), MAX_STRING_BYTES)));
}

static void define_frame(struct decoder *decoder, struct reader *in)
{
	uint64_t kind = reader_varint(in);
	struct frame frame = { .kind = kind <= FRAME_CUT ? kind : FRAME_NATIVE };

	frame.flags = reader_varint(in);
	frame.function = read_string(decoder, in);
	frame.module = read_string(decoder, in);
	frame.file = read_string(decoder, in);
	frame.line = reader_varint(in);
	frame.offset = reader_varint(in);
	add_definition(decoder, RECORD_FRAME, catalog_frame(decoder->catalog, &frame));
}

static void define_stack(struct decoder *decoder, struct reader *in)
{
	const struct stack *stack = read_stack(decoder, in);

	for (uint64_t count = reader_varint(in); count && reader_left(in); count--) {
		const struct frame *frame = lookup(decoder, RECORD_FRAME, reader_varint(in));

		/* A cut stands outermost, so the callers of a lost frame are lost with it. */
		frame = frame ?: lost_frame(decoder);
		stack = catalog_stack(decoder->catalog, frame->kind == FRAME_CUT ? NULL : stack,
				      frame);
		add_definition(decoder, RECORD_STACK, stack);
	}
}

static int32_t read_rank(struct reader *in)
{
	uint64_t field = reader_varint(in);

	return field && field <= INT32_MAX ? (int32_t)(field - 1) : RANK_NONE;
}

static void define_process(struct decoder *decoder, struct reader *in)
{
	struct process process = { .source = decoder->source };

	process.pid = reader_varint(in);
	process.birth = reader_varint(in);
	process.name = read_string(decoder, in);
	process.parent_pid = reader_varint(in);
	process.ns_pid = reader_varint(in);
	process.rank = read_rank(in);
	process.world_size = reader_varint(in);
	process.is_rank = reader_varint(in) && process.rank != RANK_NONE;
	process.local_rank = read_rank(in);
	process.job = read_string(decoder, in);
	process.pod = read_string(decoder, in);
	add_definition(decoder, RECORD_PROCESS, catalog_process(decoder->catalog, &process));
}

static void define_thread(struct decoder *decoder, struct reader *in)
{
	struct thread thread = { .process = read_process(decoder, in) };

	thread.tid = reader_varint(in);
	thread.name = read_string(decoder, in);
	*vec_slot(&decoder->thread_names, decoder->definitions[RECORD_THREAD].len) = thread.name;
	add_definition(decoder, RECORD_THREAD, catalog_thread(decoder->catalog, &thread));
}

static void announce_series(struct decoder *decoder, const struct series *series)
{
	if (decoder->definitions_only || map_get(&decoder->announced_series, series->index) ||
	    !wants_process(decoder, series->process))
		return;
	map_set(&decoder->announced_series, series->index, true);
	VISIT(decoder, series, series);
}

static void define_series(struct decoder *decoder, struct reader *in)
{
	struct series series = { .source = decoder->source };

	series.metric.table = lookup(decoder, RECORD_STRING, reader_varint(in));
	series.metric.name = lookup(decoder, RECORD_STRING, reader_varint(in));

	uint64_t kind = reader_varint(in), decimals = reader_varint(in);

	if (!series.metric.table || !series.metric.name || kind > METRIC_PEAK ||
	    decimals > MAX_DECIMALS) {
		add_definition(decoder, RECORD_SERIES, NULL);
		return;
	}
	series.metric.kind = kind;
	series.metric.decimals = decimals;
	series.process = read_optional_process(decoder, in);
	series.metric.label = read_string(decoder, in);
	series.instance = read_string(decoder, in);

	const struct series *known = catalog_series(decoder->catalog, &series);

	add_definition(decoder, RECORD_SERIES, known);
	/* Under a time filter, a process that has no point in the range is left out. */
	if (!known->process || (!decoder->filter->from_ns && !decoder->filter->to_ns))
		announce_series(decoder, known);
}

static void decode_end(struct decoder *decoder, struct reader *in)
{
	decoder->saw_end = true;
}

static void decode_note(struct decoder *decoder, struct reader *in)
{
	uint64_t kind = reader_varint(in);
	struct note note = { decoder->source, kind < NOTE_KINDS ? kind : NOTE_WARNING };

	note.subject = read_string(decoder, in);
	note.text = read_string(decoder, in);
	if (catalog_note_is_new(decoder->catalog, &note))
		VISIT(decoder, note, &note);
}

static void decode_points(struct decoder *decoder, struct reader *in)
{
	struct point point = { .time_ns = read_time(decoder, in) };
	uint64_t id = 0;

	point.interval_ns = reader_varint(in);
	while (reader_left(in)) {
		id += reader_zigzag(in);
		point.series = lookup(decoder, RECORD_SERIES, id);
		point.value = reader_zigzag(in);
		if (!point.series) {
			decoder->orphans++;
		} else if (wants(decoder, point.series->process, point.time_ns, 0)) {
			announce_series(decoder, point.series);
			VISIT(decoder, point, &point);
		}
	}
}

static void decode_sample(struct decoder *decoder, struct reader *in)
{
	struct sample sample = { .time_ns = read_time(decoder, in) };

	sample.thread = thread_by_id(decoder, reader_varint(in));
	sample.stack = read_stack(decoder, in);
	sample.period_ns = reader_varint(in);
	sample.cpu = reader_varint(in);
	if (wants(decoder, sample.thread->process, sample.time_ns, 0))
		VISIT(decoder, sample, &sample);
}

static void clip_wait(const struct report_filter *filter, struct wait *wait)
{
	uint64_t to_ns = filter->to_ns ?: UINT64_MAX, woken_ns = wait->time_ns + wait->blocked_ns;
	uint64_t end_ns = MIN(woken_ns + wait->runnable_ns, to_ns);

	wait->time_ns = MIN(MAX(wait->time_ns, filter->from_ns), end_ns);
	woken_ns = MIN(MAX(woken_ns, wait->time_ns), end_ns);
	wait->blocked_ns = woken_ns - wait->time_ns;
	wait->runnable_ns = end_ns - woken_ns;
}

static void decode_wait(struct decoder *decoder, struct reader *in)
{
	struct wait wait = { .time_ns = read_time(decoder, in) };

	wait.thread = thread_by_id(decoder, reader_varint(in));
	wait.stack = read_stack(decoder, in);
	wait.blocked_ns = reader_varint(in);
	wait.runnable_ns = reader_varint(in);

	uint64_t kind = reader_varint(in);

	wait.kind = kind < WAIT_KINDS ? kind : WAIT_SLEEP;
	wait.waker = read_string(decoder, in);
	wait.waker_pid = reader_varint(in);
	wait.waker_tid = reader_varint(in);
	if (!wants(decoder, wait.thread->process, wait.time_ns, wait.blocked_ns + wait.runnable_ns))
		return;
	clip_wait(decoder->filter, &wait);
	VISIT(decoder, wait, &wait);
}

static void decode_event(struct decoder *decoder, struct reader *in)
{
	struct event_arg args[MAX_EVENT_ARGS];
	struct event event = { .time_ns = read_time(decoder, in), .args = args };
	uint64_t thread = reader_varint(in);

	event.source = decoder->source;
	event.thread = thread ? thread_by_id(decoder, thread) : NULL;
	event.stack = read_stack(decoder, in);
	event.duration_ns = reader_varint(in);
	event.category = read_string(decoder, in);
	event.name = read_string(decoder, in);
	event.nr_args = reader_varint(in);
	event.nr_args = MIN(event.nr_args, MAX_EVENT_ARGS);
	for (size_t i = 0; i < event.nr_args; i++) {
		uint64_t name = reader_varint(in);

		args[i] = (struct event_arg){ .name = string_by_id(decoder, name >> 1) };
		if (name & 1)
			args[i].text = read_string(decoder, in);
		else
			args[i].number = reader_zigzag(in);
	}
	if (wants(decoder, thread ? event.thread->process : NULL, event.time_ns, event.duration_ns))
		VISIT(decoder, event, &event);
}

static void decode_calls(struct decoder *decoder, struct reader *in)
{
	struct latency latencies[MAX_LATENCIES];
	struct call_total total = { .time_ns = read_time(decoder, in), .latencies = latencies };

	total.interval_ns = reader_varint(in);
	total.process = read_process(decoder, in);
	total.api = read_string(decoder, in);
	total.function = read_string(decoder, in);
	total.kind = read_string(decoder, in);
	total.subject = read_string(decoder, in);
	total.flags = reader_varint(in);
	total.calls = reader_varint(in);
	total.errors = reader_varint(in);
	total.bytes = reader_varint(in);
	total.flop = reader_varint(in);
	total.host_ns = reader_varint(in);
	total.nr_latencies = reader_varint(in);
	total.nr_latencies = MIN(total.nr_latencies, MAX_LATENCIES);
	for (size_t i = 0; i < total.nr_latencies; i++) {
		latencies[i].from_ns = reader_varint(in);
		latencies[i].to_ns = latencies[i].from_ns + reader_varint(in);
		latencies[i].count = reader_varint(in);
	}
	if (wants(decoder, total.process, total.time_ns, 0))
		VISIT(decoder, calls, &total);
}

static char read_state(struct reader *in)
{
	uint64_t state = reader_varint(in);

	return (state >= 'A' && state <= 'Z') || state == 't' ? (char)state : '?';
}

static void decode_process_dump(struct decoder *decoder, struct reader *in)
{
	struct process_dump dump = { .time_ns = read_time(decoder, in) };

	dump.process = read_process(decoder, in);
	dump.round = reader_varint(in);
	dump.state = read_state(in);
	dump.tracer_pid = reader_varint(in);
	dump.error = read_string(decoder, in);
	dump.note = read_string(decoder, in);
	dump.python = read_string(decoder, in);
	if (wants(decoder, dump.process, dump.time_ns, 0))
		VISIT(decoder, process_dump, &dump);
}

static void decode_thread_dump(struct decoder *decoder, struct reader *in)
{
	struct thread_dump dump = { .time_ns = read_time(decoder, in) };

	dump.thread = thread_by_id(decoder, reader_varint(in));
	dump.stack = read_stack(decoder, in);
	dump.round = reader_varint(in);
	dump.state = read_state(in);
	dump.flags = reader_varint(in);
	dump.blocked_ns = reader_varint(in) - 1;
	dump.cpu_ns = reader_varint(in);
	dump.switches = reader_varint(in);
	dump.syscall = read_string(decoder, in);
	dump.object = read_string(decoder, in);
	dump.owner_tid = reader_varint(in);
	dump.python_name = read_string(decoder, in);
	if (wants(decoder, dump.thread->process, dump.time_ns, 0))
		VISIT(decoder, thread_dump, &dump);
}

static void decode_attachment(struct decoder *decoder, struct reader *in)
{
	struct attachment attachment = { .source = decoder->source };

	attachment.process = read_optional_process(decoder, in);
	attachment.name = read_string(decoder, in);
	attachment.text = read_string(decoder, in);
	if (wants_process(decoder, attachment.process))
		VISIT(decoder, attachment, &attachment);
}

static void (*const record_decoders[])(struct decoder *, struct reader *) = {
	[RECORD_STRING] = define_string,
	[RECORD_FRAME] = define_frame,
	[RECORD_STACK] = define_stack,
	[RECORD_PROCESS] = define_process,
	[RECORD_THREAD] = define_thread,
	[RECORD_SERIES] = define_series,
	[RECORD_END] = decode_end,
	[RECORD_NOTE] = decode_note,
	[RECORD_POINTS] = decode_points,
	[RECORD_SAMPLE] = decode_sample,
	[RECORD_WAIT] = decode_wait,
	[RECORD_EVENT] = decode_event,
	[RECORD_PROCESS_DUMP] = decode_process_dump,
	[RECORD_THREAD_DUMP] = decode_thread_dump,
	[RECORD_ATTACHMENT] = decode_attachment,
	[RECORD_CALLS] = decode_calls,
};

static int next_record(struct reader *records, uint64_t *type, struct reader *fields)
{
	*type = reader_varint(records);

	uint64_t size = reader_varint(records);

	return records->overrun ? -EBADMSG : reader_split(records, size, fields);
}

static void widen_source(struct decoder *decoder, const struct chunk_header *header)
{
	struct source *source = decoder->source;
	uint64_t start_ns = MAX(header->start_ns, decoder->filter->from_ns);
	uint64_t end_ns = MIN(header->end_ns, decoder->filter->to_ns ?: UINT64_MAX);

	if (start_ns > end_ns)
		return;
	source->start_ns = source->end_ns ? MIN(source->start_ns, start_ns) : start_ns;
	source->end_ns = MAX(source->end_ns, end_ns);
}

static int begin_chunk(struct decoder *decoder, const struct chunk_header *header,
		       struct reader *records)
{
	struct reader fields, host;
	uint64_t type;

	if (next_record(records, &type, &fields) || type != RECORD_CHUNK)
		return -EBADMSG;
	decoder->time_ns = reader_varint(&fields);
	if (reader_split(&fields, reader_varint(&fields), &host))
		return -EBADMSG;

	struct source *source =
		catalog_source(decoder->catalog, header->source_id,
			       catalog_string(decoder->catalog, host.pos, reader_left(&host)));
	bool same_segment = source == decoder->source && header->segment == decoder->segment;

	decoder->time_ns = clock_correct(decoder->time_ns, &source->offset);
	decoder->source = source;
	decoder->segment = header->segment;
	decoder->empty = literal(decoder, "");
	widen_source(decoder, header);
	for (type = 0; type < NR_DEFINITION_TYPES; type++)
		decoder->definitions[type].len *= same_segment;
	for (type = 0; type < NR_DEFINITION_TYPES; type++) {
		uint64_t defined = reader_varint(&fields);

		if (defined > MAX_SEGMENT_IDS)
			return -EBADMSG;
		if (defined)
			vec_slot(&decoder->definitions[type], defined - 1);
		decoder->definitions[type].len = defined;
	}
	return 0;
}

int decoder_read_chunk(struct decoder *decoder, const struct chunk_header *header,
		       struct reader records, bool definitions_only)
{
	int err = begin_chunk(decoder, header, &records);

	decoder->definitions_only = definitions_only;
	decoder->saw_end = false;
	while (!err && reader_left(&records)) {
		struct reader fields;
		uint64_t type;

		err = next_record(&records, &type, &fields);
		if (err || type >= ARRAY_SIZE(record_decoders) || !record_decoders[type])
			continue;
		if (!definitions_only || type < RECORD_POINTS)
			record_decoders[type](decoder, &fields);
	}
	return err;
}

void decoder_deinit(struct decoder *decoder)
{
	for (int type = 0; type < NR_DEFINITION_TYPES; type++)
		vec_free(&decoder->definitions[type]);
	vec_free(&decoder->thread_names);
	map_free(&decoder->announced_series);
}
