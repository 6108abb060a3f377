// SPDX-License-Identifier: MIT
#include "report/writer.h"

#include <sys/random.h>
#include <sys/utsname.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/intern.h"
#include "base/reader.h"
#include "report/chunk.h"

#define CHUNK_TARGET_BYTES (1 << 20)
#define COMPRESSION_LEVEL 3
/* A segment ends at the first of these, which bounds both memory and what damage can cost. */
#define SEGMENT_MAX_NS (300 * NS_PER_S)
#define SEGMENT_MAX_BYTES (16 << 20)
#define BYTES_PER_DEFINITION 48
#define MAX_KEPT_NOTES 1024
/* What a limit leaves for the notes that end a file. */
#define ENDING_BYTES (8 << 10)

struct kept_note {
	enum note_kind kind;
	const char *subject, *text;
};

struct report_writer {
	int fd, error;
	uint64_t file_bytes, max_bytes, largest_chunk_bytes;
	bool ending, overflowed;
	char *host;
	ZSTD_CCtx *compressor;
	uint64_t wall_offset_ns;
	uint64_t stopped_ns; /* 0 while the run lasts */

	struct chunk_header header; /* of the chunk being filled */
	struct buffer records, packed, scratch;
	uint64_t base_ns, previous_ns; /* monotonic; times are stored as differences */

	/* Consecutive points with the same time share a record. */
	struct buffer points;
	uint64_t points_time_ns, points_interval_ns;
	uint32_t previous_series;

	uint64_t segment_start_ns;
	struct intern definitions[NR_DEFINITION_TYPES]; /* by their bytes; but for stacks: */
	struct map stack_nodes; /* (caller, frame) to id */
	VEC(uint64_t) stack_keys; /* and back */
	stack_listener *on_stack;
	void *context;

	struct intern note_strings;
	VEC(struct kept_note) notes;
};

#define FIELDS(...) \
	(const uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t)

static void put_record(struct report_writer *writer, enum record_type type, const void *data,
		       size_t size)
{
	buffer_put_varint(&writer->records, type);
	buffer_put_varint(&writer->records, size);
	buffer_append(&writer->records, data, size);
}

/* Trailing zeros are left out: a reader takes a missing field as 0. */
static const struct buffer *encode(struct report_writer *writer, const uint64_t *fields,
				   size_t count)
{
	while (count && !fields[count - 1])
		count--;
	buffer_clear(&writer->scratch);
	for (size_t i = 0; i < count; i++)
		buffer_put_varint(&writer->scratch, fields[i]);
	return &writer->scratch;
}

static void put_fields(struct report_writer *writer, enum record_type type, const uint64_t *fields,
		       size_t count)
{
	const struct buffer *bytes = encode(writer, fields, count);

	put_record(writer, type, bytes->data, bytes->len);
}

static uint32_t define_bytes(struct report_writer *writer, enum record_type type, const void *data,
			     size_t size)
{
	size_t known = writer->definitions[type].entries.len;
	uint32_t index = intern_add(&writer->definitions[type], data, size);

	if (index == known)
		put_record(writer, type, data, size);
	return index + 1;
}

static uint32_t define(struct report_writer *writer, enum record_type type, const uint64_t *fields,
		       size_t count)
{
	const struct buffer *bytes = encode(writer, fields, count);

	return define_bytes(writer, type, bytes->data, bytes->len);
}

static uint32_t string_id(struct report_writer *writer, const char *text)
{
	if (!text || !*text)
		return 0;
	return define_bytes(writer, RECORD_STRING, text, strnlen(text, MAX_STRING_BYTES));
}

static uint32_t process_id(struct report_writer *writer, const struct process *process)
{
	if (!process)
		return 0;
	return define(writer, RECORD_PROCESS,
		      FIELDS(process->pid, process->birth, string_id(writer, process->name),
			     process->parent_pid, process->ns_pid, (uint32_t)process->rank + 1,
			     process->world_size, process->is_rank,
			     (uint32_t)process->local_rank + 1, string_id(writer, process->job),
			     string_id(writer, process->pod)));
}

static uint32_t thread_id(struct report_writer *writer, const struct thread *thread)
{
	if (!thread)
		return 0;
	return define(writer, RECORD_THREAD,
		      FIELDS(process_id(writer, thread->process), thread->tid,
			     string_id(writer, thread->name)));
}

static uint32_t series_id(struct report_writer *writer, const struct series *series)
{
	const struct metric *metric = &series->metric;

	return define(writer, RECORD_SERIES,
		      FIELDS(string_id(writer, metric->table), string_id(writer, metric->name),
			     metric->kind, metric->decimals, process_id(writer, series->process),
			     string_id(writer, metric->label),
			     string_id(writer, series->instance)));
}

uint32_t report_frame_id(struct report_writer *writer, const struct frame *frame)
{
	return define(writer, RECORD_FRAME,
		      FIELDS(frame->kind, frame->flags, string_id(writer, frame->function),
			     string_id(writer, frame->module), string_id(writer, frame->file),
			     frame->line, frame->offset));
}

uint32_t report_stack_id(struct report_writer *writer, const uint32_t *frame_ids, size_t count)
{
	return report_stack_extend(writer, 0, frame_ids, count);
}

uint32_t report_stack_extend(struct report_writer *writer, uint32_t caller,
			     const uint32_t *frame_ids, size_t count)
{
	struct map *nodes = &writer->stack_nodes;
	uint32_t stack = caller;

	for (uint32_t known;
	     count && (known = map_get(nodes, map_key(stack, frame_ids[count - 1]))); count--)
		stack = known;
	if (!count)
		return stack;

	/* One record extends the longest known prefix by all the new frames. */
	encode(writer, NULL, 0);
	buffer_put_varint(&writer->scratch, stack);
	buffer_put_varint(&writer->scratch, count);
	while (count--) {
		buffer_put_varint(&writer->scratch, frame_ids[count]);
		map_set(nodes, map_key(stack, frame_ids[count]), nodes->len + 1);
		vec_push(&writer->stack_keys, map_key(stack, frame_ids[count]));
		stack = nodes->len;
	}
	put_record(writer, RECORD_STACK, writer->scratch.data, writer->scratch.len);
	return stack;
}

uint32_t report_stack_caller(const struct report_writer *writer, uint32_t stack, uint32_t *frame_id)
{
	*frame_id = (uint32_t)writer->stack_keys.items[stack - 1];
	return writer->stack_keys.items[stack - 1] >> 32;
}

static const char *read_string(const struct report_writer *writer, struct reader *in)
{
	uint64_t id = reader_varint(in);

	return id ? writer->definitions[RECORD_STRING].entries.items[id - 1].data : "";
}

struct frame report_frame(const struct report_writer *writer, uint32_t frame_id)
{
	struct interned bytes = writer->definitions[RECORD_FRAME].entries.items[frame_id - 1];
	struct reader in = reader_of(bytes.data, bytes.size);
	struct frame frame = { .kind = reader_varint(&in) };

	frame.flags = reader_varint(&in);
	frame.function = read_string(writer, &in);
	frame.module = read_string(writer, &in);
	frame.file = read_string(writer, &in);
	frame.line = reader_varint(&in);
	frame.offset = reader_varint(&in);
	return frame;
}

void report_on_stack(struct report_writer *writer, stack_listener *listener, void *context)
{
	writer->on_stack = listener;
	writer->context = context;
}

static uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static void cover(struct report_writer *writer, uint64_t time_ns)
{
	writer->header.start_ns = MIN(writer->header.start_ns, time_ns + writer->wall_offset_ns);
	writer->header.end_ns = MAX(writer->header.end_ns, time_ns + writer->wall_offset_ns);
}

static uint64_t time_field(struct report_writer *writer, uint64_t time_ns, uint64_t duration_ns)
{
	uint64_t field = zigzag((int64_t)(time_ns - writer->previous_ns));

	writer->previous_ns = time_ns;
	cover(writer, time_ns);
	cover(writer, time_ns + duration_ns);
	return field;
}

static void put_points(struct report_writer *writer)
{
	if (!writer->points.len)
		return;
	encode(writer, NULL, 0);
	buffer_put_varint(&writer->scratch, time_field(writer, writer->points_time_ns, 0));
	buffer_put_varint(&writer->scratch, writer->points_interval_ns);
	buffer_append(&writer->scratch, writer->points.data, writer->points.len);
	put_record(writer, RECORD_POINTS, writer->scratch.data, writer->scratch.len);
	buffer_clear(&writer->points);
	writer->previous_series = 0;
}

static void begin_chunk(struct report_writer *writer)
{
	struct buffer *fields = &writer->scratch;

	writer->base_ns = writer->previous_ns = writer->stopped_ns ?: clock_now_ns();
	writer->header.start_ns = writer->header.end_ns = writer->base_ns + writer->wall_offset_ns;
	buffer_clear(&writer->records);

	/* With these counts, a reader that lost earlier chunks still numbers the later ones. */
	buffer_clear(fields);
	buffer_put_varint(fields, writer->header.start_ns);
	buffer_put_varint(fields, strlen(writer->host));
	buffer_append(fields, writer->host, strlen(writer->host));
	for (int type = 0; type < NR_DEFINITION_TYPES; type++)
		buffer_put_varint(fields, type == RECORD_STACK ?
						  writer->stack_nodes.len :
						  writer->definitions[type].entries.len);
	put_record(writer, RECORD_CHUNK, fields->data, fields->len);
}

static bool has_room(const struct report_writer *writer, uint64_t bytes)
{
	uint64_t reserved = writer->ending ? 0 : ENDING_BYTES;

	return !writer->max_bytes ||
	       (!writer->overflowed && writer->file_bytes + bytes + reserved <= writer->max_bytes);
}

static int compress_and_write(struct report_writer *writer)
{
	const struct buffer *records = &writer->records;
	size_t room = ZSTD_compressBound(records->len);
	char *packed = buffer_reserve(&writer->packed, room);
	size_t size = ZSTD_compressCCtx(writer->compressor, packed, room, records->data,
					records->len, COMPRESSION_LEVEL);

	if (ZSTD_isError(size))
		return -ENOMEM;
	if (MAX(size, records->len) > MAX_CHUNK_BYTES)
		return -EMSGSIZE;
	writer->overflowed = !has_room(writer, sizeof(writer->header) + size);
	if (writer->overflowed)
		return 0;
	writer->largest_chunk_bytes =
		MAX(writer->largest_chunk_bytes, sizeof(writer->header) + size);
	writer->header.packed_bytes = size;
	writer->header.unpacked_bytes = records->len;
	writer->file_bytes += sizeof(writer->header) + size;
	return chunk_write(writer->fd, &(struct chunk){ writer->header, packed });
}

static void end_chunk(struct report_writer *writer)
{
	put_points(writer);
	cover(writer, writer->stopped_ns ?: clock_now_ns());
	if (!writer->error)
		writer->error = compress_and_write(writer);
	writer->header.sequence++;
}

static void end_chunk_if_full(struct report_writer *writer)
{
	if (writer->records.len + writer->points.len < CHUNK_TARGET_BYTES)
		return;
	end_chunk(writer);
	begin_chunk(writer);
}

static void put_note(struct report_writer *writer, const struct kept_note *note)
{
	put_fields(writer, RECORD_NOTE,
		   FIELDS(note->kind, string_id(writer, note->subject),
			  string_id(writer, note->text)));
}

static void forget_definitions(struct report_writer *writer)
{
	for (int type = 0; type < NR_DEFINITION_TYPES; type++)
		intern_free(&writer->definitions[type]);
	map_free(&writer->stack_nodes);
	vec_free(&writer->stack_keys);
}

static void begin_segment(struct report_writer *writer)
{
	forget_definitions(writer);
	writer->segment_start_ns = clock_now_ns();
	/* Taken anew for each segment, so that a long run follows a clock that is set. */
	writer->wall_offset_ns = clock_wall_ns() - writer->segment_start_ns;
	writer->header.segment = writer->header.sequence;
	begin_chunk(writer);
	vec_foreach(note, &writer->notes)
		put_note(writer, note);
}

static bool segment_is_full(const struct report_writer *writer)
{
	size_t bytes = writer->stack_nodes.len * BYTES_PER_DEFINITION;

	for (int type = 0; type < NR_DEFINITION_TYPES; type++)
		bytes += writer->definitions[type].arena.total_bytes +
			 writer->definitions[type].entries.len * BYTES_PER_DEFINITION;
	return bytes > SEGMENT_MAX_BYTES ||
	       clock_now_ns() - writer->segment_start_ns > SEGMENT_MAX_NS;
}

static void begin_file(struct report_writer *writer, int fd)
{
	writer->fd = fd;
	writer->ending = writer->overflowed = false;
	writer->largest_chunk_bytes = 0;
	writer->error = chunk_write_file_header(fd);
	writer->file_bytes = sizeof(struct report_header);
	begin_segment(writer);
}

struct report_writer *report_writer_new(int fd, const char *host)
{
	struct report_writer *writer = xcalloc(1, sizeof(*writer));
	uint64_t *id = &writer->header.source_id;
	struct utsname system;

	uname(&system);
	writer->host = xstrdup(host ?: system.nodename);
	writer->compressor = ZSTD_createCCtx();
	if (getrandom(id, sizeof(*id), GRND_NONBLOCK) != sizeof(*id))
		*id = clock_wall_ns() ^ hash_bytes(writer->host, strlen(writer->host));
	begin_file(writer, fd);
	return writer;
}

void report_writer_free(struct report_writer *writer)
{
	if (!writer)
		return;
	forget_definitions(writer);
	intern_free(&writer->note_strings);
	vec_free(&writer->notes);
	buffer_free(&writer->records);
	buffer_free(&writer->packed);
	buffer_free(&writer->scratch);
	buffer_free(&writer->points);
	ZSTD_freeCCtx(writer->compressor);
	free(writer->host);
	free(writer);
}

int report_flush(struct report_writer *writer)
{
	end_chunk(writer);
	if (segment_is_full(writer))
		begin_segment(writer);
	else
		begin_chunk(writer);
	return writer->error;
}

static void make_room_to_end(struct report_writer *writer)
{
	report_flush(writer);
	writer->ending = true;
	if (!writer->overflowed)
		return;
	/* The dropped chunks held definitions, and maybe notes. */
	writer->overflowed = false;
	begin_segment(writer);
	report_write_note(writer, NOTE_WARNING, "size limit",
			  "the last records did not fit, so the end of the run is missing");
}

void report_stop_clock(struct report_writer *writer)
{
	writer->stopped_ns = clock_now_ns();
}

int report_finish(struct report_writer *writer)
{
	if (writer->max_bytes)
		make_room_to_end(writer);
	put_points(writer);
	put_record(writer, RECORD_END, NULL, 0);
	return report_flush(writer);
}

int report_switch_file(struct report_writer *writer, int fd)
{
	int err = report_finish(writer);

	begin_file(writer, fd);
	return err;
}

int report_error(const struct report_writer *writer)
{
	return writer->error;
}

uint32_t report_segment(const struct report_writer *writer)
{
	return writer->header.segment;
}

uint64_t report_file_bytes(const struct report_writer *writer)
{
	return writer->file_bytes;
}

void report_set_limit(struct report_writer *writer, uint64_t max_bytes)
{
	writer->max_bytes = max_bytes;
}

bool report_is_full(const struct report_writer *writer)
{
	return !has_room(writer, 2 * writer->largest_chunk_bytes);
}

static void write_fields(struct report_writer *writer, enum record_type type,
			 const uint64_t *fields, size_t count)
{
	put_fields(writer, type, fields, count);
	end_chunk_if_full(writer);
}

void report_write_process(struct report_writer *writer, const struct process *process)
{
	process_id(writer, process);
}

void report_write_sample(struct report_writer *writer, const struct sample *sample, uint32_t stack)
{
	if (writer->on_stack)
		writer->on_stack(writer->context, sample->thread, sample->time_ns, stack);
	write_fields(writer, RECORD_SAMPLE,
		     FIELDS(time_field(writer, sample->time_ns, 0),
			    thread_id(writer, sample->thread), stack, sample->period_ns,
			    sample->cpu));
}

void report_write_wait(struct report_writer *writer, const struct wait *wait, uint32_t stack)
{
	if (writer->on_stack)
		writer->on_stack(writer->context, wait->thread, wait->time_ns, stack);
	write_fields(writer, RECORD_WAIT,
		     FIELDS(time_field(writer, wait->time_ns, wait->blocked_ns + wait->runnable_ns),
			    thread_id(writer, wait->thread), stack, wait->blocked_ns,
			    wait->runnable_ns, wait->kind, string_id(writer, wait->waker),
			    wait->waker_pid, wait->waker_tid));
}

void report_write_event(struct report_writer *writer, const struct event *event, uint32_t stack)
{
	uint64_t fields[7 + 2 * MAX_EVENT_ARGS] = {
		time_field(writer, event->time_ns, event->duration_ns),
		thread_id(writer, event->thread),
		stack,
		event->duration_ns,
		string_id(writer, event->category),
		string_id(writer, event->name),
		MIN(event->nr_args, MAX_EVENT_ARGS),
	};
	size_t count = 7;

	for (size_t i = 0; i < MIN(event->nr_args, MAX_EVENT_ARGS); i++) {
		const struct event_arg *arg = &event->args[i];

		fields[count++] = (uint64_t)string_id(writer, arg->name) << 1 | !!arg->text;
		fields[count++] = arg->text ? string_id(writer, arg->text) : zigzag(arg->number);
	}
	write_fields(writer, RECORD_EVENT, fields, count);
}

void report_write_calls(struct report_writer *writer, const struct call_total *total)
{
	size_t nr_latencies = MIN(total->nr_latencies, MAX_LATENCIES), count = 14;
	uint64_t fields[14 + 3 * MAX_LATENCIES] = {
		time_field(writer, total->time_ns, 0),
		total->interval_ns,
		process_id(writer, total->process),
		string_id(writer, total->api),
		string_id(writer, total->function),
		string_id(writer, total->kind),
		string_id(writer, total->subject),
		total->flags,
		total->calls,
		total->errors,
		total->bytes,
		total->flop,
		total->host_ns,
		nr_latencies,
	};

	for (size_t i = 0; i < nr_latencies; i++) {
		fields[count++] = total->latencies[i].from_ns;
		fields[count++] = total->latencies[i].to_ns - total->latencies[i].from_ns;
		fields[count++] = total->latencies[i].count;
	}
	write_fields(writer, RECORD_CALLS, fields, count);
}

void report_write_point(struct report_writer *writer, const struct point *point)
{
	uint32_t series = series_id(writer, point->series);

	if (point->value || point->series->metric.kind != METRIC_COUNTER) {
		if (point->time_ns != writer->points_time_ns ||
		    point->interval_ns != writer->points_interval_ns)
			put_points(writer);
		writer->points_time_ns = point->time_ns;
		writer->points_interval_ns = point->interval_ns;
		buffer_put_zigzag(&writer->points, (int64_t)series - writer->previous_series);
		buffer_put_zigzag(&writer->points, point->value);
		writer->previous_series = series;
	}
	end_chunk_if_full(writer);
}

void report_write_note(struct report_writer *writer, enum note_kind kind, const char *subject,
		       const char *text)
{
	struct kept_note note = { kind, subject, text };

	if (writer->notes.len < MAX_KEPT_NOTES) {
		note.subject = intern_string(&writer->note_strings, subject ?: "");
		note.text = intern_string(&writer->note_strings, text ?: "");
		vec_foreach(kept, &writer->notes)
			if (kept->kind == kind && kept->subject == note.subject &&
			    kept->text == note.text)
				return;
		vec_push(&writer->notes, note);
	}
	put_note(writer, &note);
	end_chunk_if_full(writer);
}

void report_write_process_dump(struct report_writer *writer, const struct process_dump *dump)
{
	write_fields(writer, RECORD_PROCESS_DUMP,
		     FIELDS(time_field(writer, dump->time_ns, 0), process_id(writer, dump->process),
			    dump->round, (uint8_t)dump->state, dump->tracer_pid,
			    string_id(writer, dump->error), string_id(writer, dump->note),
			    string_id(writer, dump->python)));
}

void report_write_thread_dump(struct report_writer *writer, const struct thread_dump *dump,
			      uint32_t stack)
{
	write_fields(writer, RECORD_THREAD_DUMP,
		     FIELDS(time_field(writer, dump->time_ns, 0), thread_id(writer, dump->thread),
			    stack, dump->round, (uint8_t)dump->state, dump->flags,
			    dump->blocked_ns + 1, dump->cpu_ns, dump->switches,
			    string_id(writer, dump->syscall), string_id(writer, dump->object),
			    dump->owner_tid, string_id(writer, dump->python_name)));
}

void report_write_attachment(struct report_writer *writer, const struct attachment *attachment)
{
	write_fields(writer, RECORD_ATTACHMENT,
		     FIELDS(process_id(writer, attachment->process),
			    string_id(writer, attachment->name),
			    string_id(writer, attachment->text)));
}
