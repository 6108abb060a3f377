// SPDX-License-Identifier: MIT
/* "launch" holds a session, and carries out "start", "stop", "cancel" and "shutdown" for it. */
#include "base/log.h"
#include "base/supervisor.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/order.h"

struct server {
	struct buffer launch_text; /* as typed: parsing cuts words up */
	struct order *launch;
	struct order *start; /* the latest */
	struct control control;
	struct recorder recorder;
	bool spent; /* the session has to be opened anew */
	bool shutting_down;
	int error; /* of a collection that no caller was told of */
	char *last_report;
};

static int start(struct server *server, const char *directory, char **words)
{
	struct recorder *recorder = &server->recorder;
	bool changes_settings = false;

	if (recorder->state != RECORDER_IDLE)
		return log_fail(EXIT_FAILED,
				"session '%s' has been started; stop or cancel it first",
				server->launch->session);

	struct order *order =
		order_for_start(&server->launch_text, words, directory, &changes_settings);

	if (!order)
		return EXIT_USAGE;
	/* An idle session is open with the settings of "launch". */
	order_free(server->start);
	server->start = order;
	server->spent = (changes_settings &&
			 session_reopen(&recorder->session, &order->plan.arguments.settings)) ||
			recorder_begin(recorder, &order->plan);
	if (server->spent)
		return EXIT_FAILED;
	if (recorder->state == RECORDER_RUNNING)
		log_info("collecting into %s", order->plan.results.report_path);
	return EXIT_DONE;
}

static int finish(struct server *server)
{
	struct results *results = &server->start->plan.results;
	int err = recorder_end(&server->recorder) ?: results_publish(results);

	server->spent = true;
	free(server->last_report);
	server->last_report = err ? NULL : xstrdup(results->report_path);
	results_close(results);
	return err;
}

static int stop(struct server *server, bool keep)
{
	if (server->recorder.state == RECORDER_IDLE)
		return log_fail(EXIT_FAILED, "session '%s' is not collecting; %s%s",
				server->launch->session,
				server->last_report ? "its last report is " : "start it first",
				server->last_report ?: "");
	if (keep)
		return finish(server) ? EXIT_FAILED : EXIT_DONE;
	recorder_cancel(&server->recorder);
	results_close(&server->start->plan.results);
	server->spent = true;
	log_info("discarded the collection");
	return EXIT_DONE;
}

static int shut_down(struct server *server)
{
	enum recorder_state state = server->recorder.state;
	int status = state == RECORDER_IDLE ? EXIT_DONE : stop(server, state == RECORDER_RUNNING);

	log_info("ended session '%s'; its targets run on", server->launch->session);
	server->shutting_down = true;
	control_close(&server->control);
	return status;
}

static int on_request(void *context, const char *directory, char **words)
{
	struct server *server = context;

	if (streq(words[0], start_command.name))
		return start(server, directory, words);
	if (streq(words[0], stop_command.name) || streq(words[0], cancel_command.name))
		return stop(server, streq(words[0], stop_command.name));
	if (streq(words[0], shutdown_command.name))
		return shut_down(server);
	return log_fail(EXIT_USAGE, "the xsys that holds this session has no '%s'", words[0]);
}

static int serve(struct server *server)
{
	const struct collect_settings *settings = &server->launch->plan.arguments.settings;
	struct recorder *recorder = &server->recorder;
	struct session *session = &recorder->session;

	log_info("session '%s' is ready; '%s start --session=%s' begins to collect",
		 server->launch->session, program_name(), server->launch->session);

	int err = session_stand_by(session);

	while (!err) {
		if (recorder_wait(recorder, server->control.fd))
			control_serve(&server->control, on_request, server);
		else if (recorder->state != RECORDER_IDLE)
			server->error = finish(server) ?: server->error;
		fflush(stdout);
		if (server->shutting_down || recorder_is_over(recorder))
			break;
		if (server->spent)
			err = session_reopen(session, settings) ?: session_stand_by(session);
		server->spent = false;
	}
	if (!err && !server->start && !server->shutting_down)
		log_warning("session '%s' ended before any start, so there is no report",
			    server->launch->session);
	return err ?: server->error;
}

static int run_server(void *context)
{
	struct server *server = context;

	if (control_listen(&server->control, server->launch->session)) {
		control_close(&server->control);
		return EXIT_FAILED;
	}

	int err = recorder_open(&server->recorder, &server->launch->plan.arguments.settings) ?:
			  serve(server);

	control_close(&server->control);

	int command_status = recorder_close(&server->recorder);

	order_free(server->start);
	free(server->last_report);
	return command_status ?: err ? EXIT_FAILED : EXIT_DONE;
}

static int run_launch(int argc, char **argv)
{
	struct server server = { .launch = order_new() };
	struct plan *plan = &server.launch->plan;
	struct cli_operands command;
	int status = EXIT_USAGE;

	words_pack(&server.launch_text, argv);
	if (!order_parse_launch(server.launch, &server.launch_text, &command))
		status = command.exit_status;
	else if (!command.count && selection_is_empty(&plan->arguments.settings.selection))
		log_error("launch needs a COMMAND, or a target such as --tree=PID");
	else if (!collect_arguments_finish(&plan->arguments, &command, RECORDER_DEFAULT_HZ) &&
		 !results_check(&plan->results))
		status = supervise(run_server, &server);
	order_free(server.launch);
	buffer_free(&server.launch_text);
	return status;
}

static int call(const struct cli_command *command, char **argv)
{
	AUTO_BUFFER struct buffer words = {};
	struct order *order = order_new();
	struct cli_operands operands;
	int status;

	words_pack(&words, argv);
	if (!order_parse(command, argv, order, &operands))
		status = operands.exit_status;
	else if (operands.count)
		status = log_fail(EXIT_USAGE,
				  "%s takes no '%s': a session is named with --session, and a "
				  "COMMAND goes to launch",
				  command->name, operands.values[0]);
	else
		status = control_call(order->session, &words, command == &start_command);
	order_free(order);
	return status;
}

static int run_request(int argc, char **argv)
{
	const struct cli_command *const commands[] = { &start_command, &stop_command,
						       &cancel_command };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (streq(argv[0], commands[i]->name))
			return call(commands[i], argv);
	return call(&shutdown_command, argv);
}

const struct cli_command launch_command = {
	.name = "launch",
	.summary = "Run a command, to collect from it between start and stop",
	.usage = "[options] target | [--] COMMAND ARG...",
	.examples = "launch python train.py\n"
		    "launch --session=serve -t=cuda,nvtx -o 'serve-%t' python serve.py\n"
		    "launch --session=job --tree=4120",
	.takes_command = true,
	.run = run_launch,
};

const struct cli_command start_command = {
	.name = "start",
	.summary = "Start to collect in a launched session",
	.usage = "[options]",
	.examples = "start -o warm\n"
		    "start --session=serve -r=cpu -F=499 -p=10",
	.run = run_request,
};

const struct cli_command stop_command = {
	.name = "stop",
	.summary = "Stop collecting in a session, and finish the report",
	.usage = "[options]",
	.examples = "stop --session=serve",
	.run = run_request,
};

const struct cli_command cancel_command = {
	.name = "cancel",
	.summary = "Stop collecting in a session, and discard the report",
	.usage = "[options]",
	.examples = "cancel --session=serve",
	.run = run_request,
};

const struct cli_command shutdown_command = {
	.name = "shutdown",
	.summary = "End a session, and leave its command running",
	.usage = "[options]",
	.examples = "shutdown --session=serve",
	.run = run_request,
};
