// SPDX-License-Identifier: MIT
#include "render/text/lines.h"

#include <ctype.h>

#include "base/log.h"
#include "base/text.h"

#define DEFAULT_WIDTH 100
#define MAX_INDENT 300

struct lines lines_of(FILE *out)
{
	return (struct lines){ .out = out,
			       .colour = terminal_has_colour(out),
			       .width = MAX(terminal_width(out) ?: DEFAULT_WIDTH, MIN_ROOM) };
}

void lines_free(struct lines *lines)
{
	buffer_free(&lines->line);
	buffer_free(&lines->indent);
}

static void print_styled(struct lines *lines, const char *indent, const char *style,
			 const char *text)
{
	lines->count++;
	if (!lines->out)
		return;
	style = lines->colour ? style : NULL;
	fprintf(lines->out, "%s%s", indent, style ?: "");
	text_print(lines->out, text, 0);
	fprintf(lines->out, "%s\n", style ? "\033[0m" : "");
}

void lines_end(struct lines *lines, const char *style)
{
	print_styled(lines, buffer_text(&lines->indent), style, buffer_text(&lines->line));
	buffer_clear(&lines->line);
}

/* The last space within @room, but not one between a number and its unit. May be NULL. */
static char *find_break(char *text, size_t room)
{
	for (char *at = text + room; at > text; at--)
		if (*at == ' ' && !isdigit((unsigned char)at[-1]))
			return at;
	return strchr(text + room, ' ');
}

void lines_end_wrapped(struct lines *lines, const char *indent, const char *style)
{
	char *rest = lines->line.data, *space;

	while (strlen(indent) + text_width(rest) > lines->width &&
	       (space = find_break(rest, lines->width - strlen(indent)))) {
		*space = '\0';
		print_styled(lines, indent, style, rest);
		rest = space + 1;
		indent = "    ";
	}
	print_styled(lines, indent, style, rest);
	buffer_clear(&lines->line);
}

void lines_indent(struct lines *lines, size_t keep, const char *more)
{
	lines->indent.len = keep;
	buffer_printf(&lines->indent, "%s", keep < MAX_INDENT ? more : "");
}
