// SPDX-License-Identifier: MIT
#include "cli/order.h"

#include "base/log.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/kernel_options.h"
#include "cli/probe_options.h"

static const struct cli_option session_options[] = {
	{ 0, "session", "NAME", "Which session; '" DEFAULT_SESSION "' by default", control_set_name,
	  offsetof(struct order, session) },
	{},
};

struct order *order_new(void)
{
	struct order *order = xcalloc(1, sizeof(*order));

	*order = (struct order){ .plan = PLAN_INIT, .session = DEFAULT_SESSION };
	return order;
}

void order_free(struct order *order)
{
	if (!order)
		return;
	plan_free(&order->plan);
	buffer_free(&order->launch_text);
	buffer_free(&order->start_text);
	free((void *)order->launch_words);
	free((void *)order->start_words);
	free(order->directory);
	free(order);
}

bool order_parse(const struct cli_command *command, char **words, struct order *order,
		 struct cli_operands *operands)
{
	const struct cli_group groups[] = {
		{ session_options, order },
		{ collect_options, &order->plan.arguments },
		{ plan_options, &order->plan },
		{ results_options, &order->plan.results },
		/* The last two are for "launch" alone. */
		{ selection_options, &order->plan.arguments.settings.selection },
		{ kernel_options },
	};
	size_t count = command == &launch_command ? ARRAY_SIZE(groups) :
		       command == &start_command  ? ARRAY_SIZE(groups) - 2 :
						    1;

	return cli_parse(command, groups, count, words, operands);
}

bool order_parse_launch(struct order *order, const struct buffer *text,
			struct cli_operands *command)
{
	buffer_append(&order->launch_text, text->data, text->len);
	order->launch_words = words_unpack(&order->launch_text);
	return order_parse(&launch_command, order->launch_words, order, command);
}

static void inherit_devices(struct collect_settings *settings, id_ranges devices, bool all)
{
	if (settings->devices.len || settings->all_devices) {
		vec_free(&devices);
		return;
	}
	settings->devices = devices;
	settings->all_devices = all;
}

/* An option of "start" replaces that of "launch", where repeating it would add or conflict. */
static bool parse_start(struct order *order, char **words, const char *directory)
{
	struct collect_arguments *arguments = &order->plan.arguments;
	struct results *results = &order->plan.results;
	const struct plan launch = order->plan;
	uint32_t kept_types = launch.arguments.settings.types;
	struct cli_operands operands;

	arguments->settings.types = 0;
	arguments->settings.devices = (id_ranges){};
	arguments->has_resources = arguments->has_traces = arguments->settings.all_devices = false;
	results->parent = results->pattern = NULL;
	words_pack(&order->start_text, words);
	order->start_words = words_unpack(&order->start_text);

	bool parsed = order_parse(&start_command, order->start_words, order, &operands);

	inherit_devices(&arguments->settings, launch.arguments.settings.devices,
			launch.arguments.settings.all_devices);
	if (!parsed)
		return false;
	kept_types &= (arguments->has_resources ? 0 : RESOURCE_TYPES) |
		      (arguments->has_traces ? TYPE_BIT(TRACE_PROBE) : TRACE_TYPES);
	arguments->settings.types |= kept_types;
	arguments->has_resources |= launch.arguments.has_resources;
	arguments->has_traces |= launch.arguments.has_traces;

	bool keeps_place = !results->parent && !results->pattern &&
			   (launch.results.parent || launch.results.pattern);

	if (keeps_place) {
		results->parent = launch.results.parent;
		results->pattern = launch.results.pattern;
	}
	order->directory = keeps_place ? getcwd(NULL, 0) : xstrdup(directory);
	results->base = order->directory;
	return true;
}

struct order *order_for_start(const struct buffer *launch_text, char **words, const char *directory,
			      bool *changes_settings)
{
	struct order *order = order_new();
	struct collect_arguments *arguments = &order->plan.arguments, before;
	struct cli_operands command;
	enum log_level level = log_get_level();
	bool parsed = order_parse_launch(order, launch_text, &command) &&
		      !probe_files_resolve(&arguments->settings, NULL);

	/* Parsing set the level that "launch" was given. */
	log_set_level(level);
	memcpy(&before, arguments, sizeof(before));
	if (parsed && parse_start(order, words, directory)) {
		/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it was copied whole */
		*changes_settings = memcmp(&before, arguments, sizeof(before)) != 0;
		arguments->base = directory;
		if (!collect_arguments_finish(arguments, &command, RECORDER_DEFAULT_HZ) &&
		    !results_check(&order->plan.results))
			return order;
	}
	order_free(order);
	return NULL;
}
