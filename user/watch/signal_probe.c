// SPDX-License-Identifier: MIT
#include "watch/signal_probe.h"

#include <signal.h>

#include "analysis/frame_label.h"
#include "base/intern.h"
#include "base/log.h"
#include "base/quota.h"
#include "base/supervisor.h"
#include "base/text.h"
#include "base/units.h"
#include "collect/stacks.h"
#include "signals.h"
#include "signals.skel.h"
#include "watch/trigger.h"
#include "workflow/dumps.h"

/* Of one window. */
#define MAX_HITS 1024
#define MAX_DELIVERIES 4096
#define MAX_FRAMES (1 << 18)
#define RETRY_NS (100 * NS_PER_MS)

struct hit {
	struct signal_record record;
	struct process process; /* a copy, since it may be forgotten before the dump */
	bool has_died;
};

struct delivery {
	struct task_identity identity;
	uint64_t time_ns;
	struct signal_delivery how;
	size_t first_frame, nr_frames;
	bool is_claimed;
};

struct signal_probe {
	struct watch *watch;
	struct signals_bpf *bpf;
	struct loop_timer *timer;
	struct quota quota;
	uint64_t total;
	bool is_dumping;

	/* Of the open window. */
	VEC(struct hit) hits;
	VEC(struct delivery) deliveries;
	VEC(struct frame) frames;
	struct intern strings;
	uint64_t count;
};

static struct formatted signal_name(int signal)
{
	struct formatted name;

	if (sigabbrev_np(signal))
		snprintf(name.text, sizeof(name.text), "SIG%s", sigabbrev_np(signal));
	else
		snprintf(name.text, sizeof(name.text), "SIG%d", signal);
	return name;
}

int signal_parse(const char *spelling, const char *text)
{
	const char *name = strncasecmp(text, "SIG", 3) ? text : text + 3;
	struct nearest nearest = { .typed = name };
	uint64_t number;

	if (!parse_uint(name, &number))
		return number >= 1 && number <= 64 ?
			       (int)number :
			       log_fail(-EINVAL, "%s takes signals from 1 to 64, not %s", spelling,
					text);
	for (int signal = 1; signal < 32; signal++) {
		if (!strcasecmp(name, sigabbrev_np(signal)))
			return signal;
		nearest_offer(&nearest, sigabbrev_np(signal));
	}
	return log_fail(-EINVAL, "%s: there is no signal '%s'; did you mean '%s'?", spelling, text,
			nearest.best);
}

static struct formatted address_text(uint64_t address)
{
	struct formatted text;

	snprintf(text.text, sizeof(text.text), "0x%llx", (unsigned long long)address);
	return text;
}

static const char *sender_of(const struct signal_record *record)
{
	return !record->is_from_process ? "the kernel" :
	       record->sender_pid	? record->sender_name :
					  "a process out of view";
}

static void on_sent(void *context, const void *data, size_t size)
{
	const struct signal_record *record = data;
	struct signal_probe *probe = context;
	struct session *session = &probe->watch->session;
	struct thread thread = processes_thread(session->processes, &record->receiver);
	struct formatted name = signal_name(record->signal),
			 address = address_text(record->address);
	struct event_arg args[] = { { "sender", sender_of(record) },
				    { "sender_pid", NULL, record->sender_pid },
				    { "code", NULL, record->code },
				    { "address", address.text } };
	struct hit hit = { *record, *thread.process };

	/* Or the TERM that ends a watch of the whole host would dump it. */
	if (record->receiver.pid == (uint32_t)supervisor_pid())
		return;
	report_write_event(session->report,
			   &(struct event){ record->time_ns, 0, &thread, NULL, "signal", name.text,
					    args, 3 + record->is_fault },
			   0);
	probe->total++;
	if (!probe->count++)
		loop_timer_set(probe->timer, record->time_ns + probe->watch->settings.window_ns, 0);
	if (probe->hits.len == MAX_HITS)
		return;
	hit.process.name = intern_string(&probe->strings, hit.process.name);
	hit.process.job = intern_string(&probe->strings, hit.process.job);
	hit.process.pod = intern_string(&probe->strings, hit.process.pod);
	vec_push(&probe->hits, hit);
}

static void on_delivered(void *context, const void *data, size_t size)
{
	const struct stack_record *record = data;
	struct signal_probe *probe = context;
	struct session *session = &probe->watch->session;
	uint32_t stack = stacks_resolve(session->stacks, record);
	struct thread thread = processes_thread(session->processes, &record->identity);
	struct delivery delivery = { record->identity, record->time_ns,
				     .first_frame = probe->frames.len };

	memcpy(&delivery.how, record->payload, sizeof(delivery.how));

	struct formatted name = signal_name(delivery.how.signal);

	report_write_event(session->report,
			   &(struct event){ record->time_ns, 0, &thread, NULL, "signal", "delivery",
					    &(struct event_arg){ "signal", name.text }, 1 },
			   stack);
	if (!probe->count || probe->deliveries.len == MAX_DELIVERIES ||
	    probe->frames.len > MAX_FRAMES)
		return;
	for (uint32_t frame_id; stack; delivery.nr_frames++) {
		stack = report_stack_caller(session->report, stack, &frame_id);

		struct frame frame = report_frame(session->report, frame_id);

		frame.function = intern_string(&probe->strings, frame.function);
		frame.module = intern_string(&probe->strings, frame.module);
		frame.file = intern_string(&probe->strings, frame.file);
		vec_push(&probe->frames, frame);
	}
	vec_push(&probe->deliveries, delivery);
}

static bool kills(const struct signal_delivery *how)
{
	static const int harmless[] = { SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
					SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH };

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		if (how->signal == harmless[i])
			return false;
	return !how->is_handled;
}

/* It may still be writing its core, but its threads are no longer where they were. */
static bool has_died(const struct signal_probe *probe, uint32_t pid)
{
	bool was_delivered = false;

	vec_foreach(delivery, &probe->deliveries) {
		if (delivery->identity.pid == pid && kills(&delivery->how))
			return true;
		was_delivered |= delivery->identity.pid == pid;
	}
	return was_delivered && !proc_is_alive(pid);
}

/* Any thread may take a signal for the process; a fatal one reaches all of them as SIGKILL. */
static struct delivery *claim_delivery(struct signal_probe *probe, const struct signal_record *sent)
{
	struct delivery *best = NULL;
	int best_fit = 0;

	vec_foreach(delivery, &probe->deliveries) {
		bool is_same = delivery->how.signal == sent->signal;
		int fit = 1 + 2 * is_same + (delivery->identity.tid == sent->receiver.tid);

		if (delivery->is_claimed || delivery->identity.pid != sent->receiver.pid ||
		    (!is_same && delivery->how.signal != SIGKILL) || fit <= best_fit)
			continue;
		best = delivery;
		best_fit = fit;
	}
	if (best)
		best->is_claimed = true;
	return best;
}

static json_t *json_of_hit(struct signal_probe *probe, const struct hit *hit)
{
	const struct signal_record *record = &hit->record;
	const struct delivery *delivery = claim_delivery(probe, record);
	json_t *row = json_of_thread(&(struct thread){
		&hit->process, delivery ? delivery->identity.tid : record->receiver.tid });
	json_t *stack = delivery ? json_array() : json_null();
	AUTO_BUFFER struct buffer label = {};

	for (size_t i = 0; delivery && i < delivery->nr_frames; i++) {
		buffer_clear(&label);
		frame_append_label(&label, &probe->frames.items[delivery->first_frame + i]);
		json_array_append_new(stack, json_untrusted(label.data));
	}
	json_object_update_new(
		row, json_pack("{ss si so so so ss so}", "signal", signal_name(record->signal).text,
			       "code", record->code, "sender", json_untrusted(sender_of(record)),
			       "sender_pid",
			       record->sender_pid ? json_integer(record->sender_pid) : json_null(),
			       "fault_address",
			       record->is_fault ? json_string(address_text(record->address).text) :
						  json_null(),
			       "effect",
			       !delivery		? "not delivered" :
			       delivery->how.is_handled ? "handled" :
			       kills(&delivery->how)	? "fatal" :
							  "default",
			       "stack", stack));
	return row;
}

static char *describe(const struct hit *hit)
{
	const struct signal_record *record = &hit->record;
	struct buffer text = {};

	buffer_printf(&text, "%s from %s", signal_name(record->signal).text, sender_of(record));
	if (record->sender_pid)
		buffer_printf(&text, " (pid %u)", record->sender_pid);
	if (record->is_fault)
		buffer_printf(&text, ", for address %s", address_text(record->address).text);
	return text.data;
}

static void write_last_stack(const struct signal_probe *probe, struct report_writer *writer,
			     const struct process *process, const struct delivery *delivery)
{
	AUTO_FREE uint32_t *ids = xcalloc(delivery->nr_frames + 1, sizeof(*ids));
	struct thread thread = { process, delivery->identity.tid, delivery->identity.thread_name };

	for (size_t i = 0; i < delivery->nr_frames; i++)
		ids[i] = report_frame_id(writer, &probe->frames.items[delivery->first_frame + i]);
	report_write_thread_dump(writer,
				 &(struct thread_dump){ delivery->time_ns, &thread, .state = 'X',
							.blocked_ns = UNKNOWN_NS },
				 report_stack_id(writer, ids, delivery->nr_frames));
}

/* The dead enter the dump with the stacks that they died with. */
static void write_dead(void *context, struct report_writer *writer)
{
	const struct signal_probe *probe = context;
	struct map written = {};

	vec_foreach(hit, &probe->hits) {
		if (!hit->has_died || map_get(&written, hit->process.pid))
			continue;

		AUTO_FREE char *cause = describe(hit);
		AUTO_FREE char *note = xasprintf("it ended after %s", cause);

		map_set(&written, hit->process.pid, true);
		report_write_process_dump(writer,
					  &(struct process_dump){ clock_now_ns(), &hit->process,
								  .state = 'X', .note = note });
		vec_foreach(delivery, &probe->deliveries)
			if (delivery->identity.pid == hit->process.pid)
				write_last_stack(probe, writer, &hit->process, delivery);
	}
	map_free(&written);
}

static void on_dumped(void *context, json_t *result)
{
	((struct signal_probe *)context)->is_dumping = false;
}

static void list_survivors(struct signal_probe *probe, pid_list *out)
{
	struct map dead = {};
	pid_list pids = {};

	vec_foreach(hit, &probe->hits)
		if ((hit->has_died = has_died(probe, hit->process.pid)))
			map_set(&dead, hit->process.pid, true);
	targets_list(probe->watch->session.targets, &pids);
	vec_foreach(pid, &pids) {
		if (!map_get(&dead, *pid) && dumps_can_take(*pid))
			vec_push(out, *pid);
	}
	map_free(&dead);
	vec_free(&pids);
}

static void forget_window(struct signal_probe *probe)
{
	vec_free(&probe->hits);
	vec_free(&probe->deliveries);
	vec_free(&probe->frames);
	intern_free(&probe->strings);
	probe->count = 0;
}

void signal_probe_flush(struct signal_probe *probe)
{
	if (!probe || !probe->count)
		return;

	const struct hit *first = probe->hits.items;
	AUTO_FREE char *cause = describe(first);
	json_t *rows = json_array();
	struct trigger trigger = {
		.watch = probe->watch,
		.kind = TRIGGER_SIGNAL,
		.reason = xasprintf("Signal: %s (pid %u) got %s", first->process.name,
				    first->process.pid, cause),
		.details = json_pack("{sI so}", "signal_count", (json_int_t)probe->count, "signals",
				     rows),
		.prepare = write_dead,
		.done = on_dumped,
		.context = probe,
	};

	vec_foreach(hit, &probe->hits)
		json_array_append_new(rows, json_of_hit(probe, hit));
	list_survivors(probe, &trigger.pids);
	probe->is_dumping = true;
	trigger_fire(&trigger);
	forget_window(probe);
}

/* Over the limit, the window only grows: a storm of signals loses none of the first. */
static void on_window_end(void *context)
{
	struct signal_probe *probe = context;

	ring_drain(probe->watch->session.ring);
	if (probe->is_dumping || !quota_take(&probe->quota))
		loop_timer_set(probe->timer, clock_now_ns() + RETRY_NS, 0);
	else
		signal_probe_flush(probe);
}

static int load(struct signal_probe *probe, struct session *session)
{
	probe->bpf = PROGRAMS_OPEN(&session->programs, signals);
	if (!probe->bpf)
		return -errno;
	probe->bpf->rodata->wanted = probe->watch->settings.signals;
	return programs_load(&session->programs, probe->bpf->skeleton) ?:
		       session_use_stacks(session)		       ?:
		       signals_bpf__attach(probe->bpf);
}

int signal_probe_open(struct watch *watch, struct signal_probe **out)
{
	struct signal_probe *probe = xmalloc(sizeof(*probe));
	struct session *session = &watch->session;

	*probe = (struct signal_probe){ watch, .quota = { 10, 10 * NS_PER_S } };

	int err = load(probe, session);

	if (err) {
		signal_probe_close(probe);
		return log_fail(err,
				"cannot watch for signals: %s; 'xsys status' says what is missing",
				strerror(-err));
	}
	probe->timer = loop_timer_new(session->loop, on_window_end, probe);
	ring_subscribe(session->ring, RING_SIGNAL, on_sent, probe);
	ring_subscribe(session->ring, RING_SIGNAL_STACK, on_delivered, probe);
	*out = probe;
	return 0;
}

uint64_t signal_probe_total(const struct signal_probe *probe)
{
	return probe ? probe->total : 0;
}

void signal_probe_close(struct signal_probe *probe)
{
	if (!probe)
		return;
	signals_bpf__destroy(probe->bpf);
	forget_window(probe);
	free(probe);
}
