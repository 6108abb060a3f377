// SPDX-License-Identifier: MIT
/* Reads the program's sums, records how they have grown, and holds their cost to the budget. */
#include "base/units.h"
#include "collect/runtime/runtime_collector.h"
#include "collect/runtime_calls.h"
#include "runtime.skel.h"

/* Ranges may each have a name of their own. Beyond so many totals, idle ones make room. */
#define MANY_TOTALS 8192
#define MIN_JUDGED_NS (500 * NS_PER_MS)

struct total {
	struct call_key key;
	bool is_subject;
	char *name; /* of its subject or operator */
	struct function_sums *sums; /* as last read; of a subject, only the first member */
};

struct reading {
	uint64_t now_ns, interval_ns;
	bool of_subjects;
	struct map aliveness; /* by pid */
	struct map cost_by_function; /* by map_key(pid, probe) */
};

enum { IS_ALIVE = 1, HAS_ENDED };

static const char *const kind_names[] = {
	[CALL_PLAIN] = "call",
	[CALL_LAUNCH] = "launch",
	[CALL_OPERATOR] = "operator",
	[CALL_COPY] = "copy",
	[CALL_MATMUL] = "matmul",
	[CALL_ALLOCATE] = "allocate",
	[CALL_FREE] = "free",
	[CALL_SYNCHRONIZE] = "synchronize",
	[CALL_COLLECTIVE] = "collective",
	[CALL_POINT_TO_POINT] = "point_to_point",
	[CALL_SPLIT] = "communicator",
	[CALL_JOIN] = "communicator",
	[CALL_NAME] = "call",
	[CALL_MARK] = "mark",
	[CALL_RANGE_PUSH] = "range",
	[CALL_RANGE_POP] = "range",
	[CALL_RANGE_START] = "range",
	[CALL_RANGE_END] = "range",
	[CALL_PROFILER_START] = "call",
	[CALL_PROFILER_STOP] = "call",
};

/* What @now adds to @before. Of the two, only what @total has allocated is read. */
static struct call_total difference(struct runtime *runtime, const struct total *total,
				    const struct function_sums *now,
				    const struct function_sums *before, struct latency *latencies)
{
	const struct probed_function *function = runtime_function_at(runtime, total->key.probe);
	struct call_total out = {
		.process = processes_get(runtime->session->processes, &now->sums.identity),
		.api = runtime_api_name(function),
		.function = total->name && !total->is_subject ? total->name : function->symbol,
		.kind = kind_names[function->function->kind],
		.subject = total->is_subject ? total->name : "",
		.flags = runtime_files_were_late(runtime, total->key.pid, function->library->api) ?
				 CALLS_PROBED_LATE :
				 0,
		.calls = now->sums.calls - before->sums.calls,
		.errors = now->sums.errors - before->sums.errors,
		.bytes = now->sums.bytes - before->sums.bytes,
		.flop = now->sums.flop - before->sums.flop,
		.host_ns = now->sums.time_ns - before->sums.time_ns,
		.latencies = latencies,
	};

	for (uint32_t i = 0; i < NR_LATENCY_BUCKETS && !total->is_subject; i++) {
		uint64_t count = now->latencies[i] - before->latencies[i];
		uint64_t from_ns = latency_floor_ns(i);
		uint64_t to_ns = i + 1 < NR_LATENCY_BUCKETS ? latency_floor_ns(i + 1) - 1 :
							      UINT64_MAX;

		from_ns = now->min_ns <= to_ns ? MAX(from_ns, now->min_ns) : from_ns;
		if (count)
			latencies[out.nr_latencies++] =
				(struct latency){ from_ns, MAX(MIN(to_ns, now->max_ns), from_ns),
						  count };
	}
	return out;
}

/* As of before its sums were read, so that none of its calls can follow. */
static bool has_ended(const struct reading *reading, const struct call_key *key)
{
	return map_get(&reading->aliveness, key->pid) == HAS_ENDED;
}

static size_t sums_bytes(bool is_subject)
{
	return is_subject ? sizeof(struct call_sums) : sizeof(struct function_sums);
}

static struct total *new_total(struct runtime *runtime, const struct call_key *key,
			       const struct call_sums *sums, bool is_subject)
{
	enum call_kind kind = runtime_function_at(runtime, key->probe)->function->kind;
	char name[MAX_NAME_BYTES];
	bool has_name = is_subject || key->subject;

	if (has_name && !runtime_name_subject(runtime, &sums->identity, kind, key->subject, name)) {
		ring_drain(runtime->session->ring);
		runtime_name_subject(runtime, &sums->identity, kind, key->subject, name);
	}

	struct total *total = xcalloc(1, sizeof(*total));

	total->sums = xcalloc(1, sums_bytes(is_subject));
	total->key = *key;
	total->is_subject = is_subject;
	total->name = has_name ? xstrdup(name) : NULL;
	return total;
}

static void total_free(struct total *total)
{
	free(total->name);
	free(total->sums);
	free(total);
}

static void charge(struct runtime *runtime, struct reading *reading, const struct call_key *key,
		   uint64_t calls)
{
	uint64_t cost_ns = calls * runtime->control->probes[key->probe].trap_ns;
	uint64_t function = map_key(key->pid, key->probe);

	runtime->trap_cost_ns += cost_ns;
	if (cost_ns)
		map_set(&reading->cost_by_function, function,
			map_get(&reading->cost_by_function, function) + cost_ns);
}

static bool read_sums(struct runtime *runtime, const void *raw_key, const void *value,
		      void *context)
{
	const struct call_key *key = raw_key;
	const struct function_sums *now = value;
	struct reading *reading = context;
	uint64_t id = hash_bytes(key, sizeof(*key)) + reading->of_subjects;
	struct total *total = map_get_pointer(&runtime->totals, id);
	struct latency latencies[NR_LATENCY_BUCKETS];

	if (!now->sums.calls)
		return false;
	if (!total) {
		total = new_total(runtime, key, &now->sums, reading->of_subjects);
		map_set_pointer(&runtime->totals, id, total);
	}

	bool is_idle = memcmp(total->sums, now, sums_bytes(total->is_subject)) == 0;

	if (!is_idle) {
		struct call_total growth = difference(runtime, total, now, total->sums, latencies);

		growth.time_ns = reading->now_ns;
		growth.interval_ns = reading->interval_ns;
		report_write_calls(runtime->session->report, &growth);
		runtime->used_types |=
			TYPE_BIT(runtime_function_at(runtime, key->probe)->library->api);
		if (!total->is_subject) {
			charge(runtime, reading, key, growth.calls);
			runtime->thinned += now->thinned - total->sums->thinned;
		}
		memcpy(total->sums, now, sums_bytes(total->is_subject));
	}

	enum call_kind kind = runtime_function_at(runtime, key->probe)->function->kind;
	bool makes_room = is_idle && total->is_subject && call_is_range(kind) &&
			  runtime->totals.len > MANY_TOTALS;

	if (!has_ended(reading, key) && !makes_room)
		return false;
	map_remove(&runtime->totals, id);
	total_free(total);
	return true;
}

static bool belongs_to_ended(struct runtime *runtime, const void *key, const void *value,
			     void *reading)
{
	return has_ended(reading, key);
}

/* The calls of a group are useless without each other. 0: it must stay. */
static int detachable_group(const struct runtime *runtime, size_t index)
{
	enum call_kind kind = runtime_function_at(runtime, index)->function->kind;

	if (kind == CALL_ALLOCATE || kind == CALL_FREE)
		return -1;
	if (call_is_range(kind))
		return -2;
	if (call_has_communicator(kind) || kind == CALL_SYNCHRONIZE || kind == CALL_JOIN)
		return 0;
	return (int)index + 1;
}

static void detach(struct runtime *runtime, const struct reading *reading, uint32_t pid,
		   size_t index, double percent)
{
	struct session *session = runtime->session;
	int group = detachable_group(runtime, index);
	struct event_arg args[] = { { "function", runtime_function_at(runtime, index)->symbol } };
	char time[32];

	for (size_t i = 0; i < runtime->functions.len; i++)
		runtime->control->probes[i].is_detached |= detachable_group(runtime, i) == group;
	clock_format(clock_wall_ns(), "%F %T", time, sizeof(time));
	session_warn(session, "probes",
		     "detached from %s%s at %s, so its later calls are not counted: probes took "
		     "%.1f%% of a "
		     "CPU in pid %u; see --probe-budget",
		     args[0].text, group < 0 ? " and the calls that pair with it" : "", time,
		     percent, pid);
	report_write_event(session->report,
			   &(struct event){ reading->now_ns, .category = "probes",
					    .name = "detached", args, 1 },
			   0);
}

/* In each process that is over the budget, detach the dearest function that may go. */
static void detach_hot_probes(struct runtime *runtime, const struct reading *reading)
{
	uint64_t allowed_ns =
		reading->interval_ns / 1000000 * runtime->session->settings->probe_budget_ppm;
	struct map spent = {};
	bool changed = false;

	map_foreach(cost, &reading->cost_by_function)
		map_set(&spent, cost->key >> 32, map_get(&spent, cost->key >> 32) + cost->value);
	map_foreach(process, &spent) {
		/* One that costs next to nothing is not to blame. */
		struct map_entry dearest = { .value = allowed_ns / 8 };

		if (process->value <= allowed_ns)
			continue;
		map_foreach(cost, &reading->cost_by_function)
			if (cost->key >> 32 == process->key && cost->value > dearest.value &&
			    detachable_group(runtime, (uint32_t)cost->key))
				dearest = *cost;
		if (!dearest.key || runtime->control->probes[(uint32_t)dearest.key].is_detached)
			continue;
		detach(runtime, reading, process->key, (uint32_t)dearest.key,
		       100.0 * (double)process->value / (double)reading->interval_ns);
		changed = true;
	}
	map_free(&spent);
	if (changed)
		runtime_files_reattach(runtime);
}

static void hold_to_budget(struct runtime *runtime, const struct reading *reading)
{
	static const struct metric traps = { "health", "probe_trap_cpu_s", .decimals = 6 };
	static const struct metric thinned = { "health", "thinned_calls" };
	struct session *session = runtime->session;

	counters_add(session->counters, (struct counter_key){ &traps },
		     runtime->trap_cost_ns / NS_PER_US, reading->interval_ns);
	counters_add(session->counters, (struct counter_key){ &thinned }, runtime->thinned,
		     reading->interval_ns);
	if (runtime->thinned && !runtime->warned_of_budget) {
		session_warn(session, "probes",
			     "over the budget of %g%%, so some calls have no stack or no event; "
			     "all are still "
			     "counted, and --probe-budget allows more",
			     runtime->session->settings->probe_budget_ppm / 1e4);
		runtime->warned_of_budget = true;
	}
	runtime->trap_cost_ns %= NS_PER_US;
	runtime->thinned = 0;
	if (session->settings->detach_hot_probes && runtime->session->settings->probe_budget_ppm &&
	    !session->stopping && reading->interval_ns >= MIN_JUDGED_NS)
		detach_hot_probes(runtime, reading);
}

void runtime_read_totals(struct runtime *runtime)
{
	const struct runtime_bpf *bpf = runtime->bpf;
	struct reading reading = { .now_ns = clock_now_ns() };
	bool some_ended = false;

	reading.interval_ns = reading.now_ns - (runtime->totals_ns ?: runtime->session->start_ns);
	runtime->totals_ns = reading.now_ns;
	map_foreach(entry, &runtime->totals) {
		uint32_t pid = ((const struct total *)entry->pointer)->key.pid;

		if (!map_get(&reading.aliveness, pid))
			map_set(&reading.aliveness, pid, proc_is_alive(pid) ? IS_ALIVE : HAS_ENDED);
		some_ended |= map_get(&reading.aliveness, pid) == HAS_ENDED;
	}
	runtime_sweep_map(runtime, bpf->maps.functions, read_sums, &reading);
	reading.of_subjects = true;
	runtime_sweep_map(runtime, bpf->maps.subjects, read_sums, &reading);
	if (some_ended && !runtime->session->stopping) {
		runtime_sweep_map(runtime, bpf->maps.names, belongs_to_ended, &reading);
		runtime_sweep_map(runtime, bpf->maps.communicators, belongs_to_ended, &reading);
		runtime_sweep_map(runtime, bpf->maps.started_ranges, belongs_to_ended, &reading);
		map_foreach(entry, &reading.aliveness)
			if (entry->value == HAS_ENDED)
				map_remove(&runtime->late_processes, entry->key);
	}
	hold_to_budget(runtime, &reading);
	map_free(&reading.aliveness);
	map_free(&reading.cost_by_function);
}

void runtime_totals_close(struct runtime *runtime)
{
	map_foreach(entry, &runtime->totals)
		total_free(entry->pointer);
	map_free(&runtime->totals);
}

void runtime_calls_totals(struct session *session,
			  void (*visit)(void *context, const struct call_total *total),
			  void *context)
{
	static const struct function_sums none;
	struct runtime *runtime = session->runtime;
	struct latency latencies[NR_LATENCY_BUCKETS];

	if (!runtime)
		return;
	map_foreach(entry, &runtime->totals) {
		const struct total *total = entry->pointer;
		struct call_total all = difference(runtime, total, total->sums, &none, latencies);

		all.time_ns = runtime->totals_ns;
		all.interval_ns = runtime->totals_ns - session->start_ns;
		visit(context, &all);
	}
}
