// SPDX-License-Identifier: MIT
#include "render/json_stream.h"

#include <inttypes.h>
#include <jansson.h>

const char *json_quote(struct json_quoter *quoter, const char *text)
{
	char *quoted = map_get_pointer(&quoter->quoted, (uintptr_t)text);

	if (!quoted) {
		json_t *string = json_string(text);

		quoted = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) ?:
										   xstrdup("\"?\"");
		json_decref(string);
		map_set_pointer(&quoter->quoted, (uintptr_t)text, quoted);
	}
	return quoted;
}

static void append(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text));
}

void json_append_args(struct json_quoter *quoter, struct buffer *out, const struct event *event)
{
	append(out, "{");
	for (const struct event_arg *arg = event->args; arg < event->args + event->nr_args; arg++) {
		append(out, arg == event->args ? "" : ",");
		append(out, json_quote(quoter, arg->name));
		append(out, ":");
		if (arg->text)
			append(out, json_quote(quoter, arg->text));
		else
			buffer_printf(out, "%" PRId64, arg->number);
	}
	append(out, "}");
}

void json_quoter_free(struct json_quoter *quoter)
{
	map_free_all(&quoter->quoted);
}
