// SPDX-License-Identifier: MIT
#include "render/diff_svg.h"

#include <math.h>

#include "base/text.h"

/* In pixels. */
#define WIDTH 1400
#define MARGIN 16
#define HEADER_HEIGHT 64
#define CAPTION_HEIGHT 38
#define ROW_HEIGHT 17
#define CHARACTER_WIDTH 6.7
#define MIN_BOX_WIDTH 0.5

#define MAX_LABEL_CHARACTERS 150
#define MAX_TITLE_CHARACTERS 1000

struct box {
	const struct diff_node *node;
	const struct diff_function *function; /* NULL for the root */
	double x, width;
	unsigned int depth;
};
typedef VEC(struct box) boxes;

static void print_text(FILE *out, const char *text, size_t max_characters)
{
	AUTO_FREE char *clean = NULL;
	size_t size;
	FILE *stream = open_memstream(&clean, &size);

	if (!stream)
		return;
	text_print(stream, text, max_characters);
	fclose(stream);
	for (const char *at = clean; *at; at++) {
		/* XML has no way to write U+FFFE and U+FFFF. */
		if (starts_with(at, "\xef\xbf\xbe") || starts_with(at, "\xef\xbf\xbf"))
			at += 2;
		else if (strchr("<>&", *at))
			fprintf(out, "&#%d;", *at);
		else
			fputc(*at, out);
	}
}

static int compare_boxes(const void *left, const void *right)
{
	const struct diff_function *a = ((const struct box *)left)->function;
	const struct diff_function *b = ((const struct box *)right)->function;

	return strcmp(a->name, b->name) ?: strcmp(a->module, b->module);
}

/* A row at a time, so the last box is one of the deepest. */
static void lay_out(const struct diff *diff, enum diff_side side, double scale, boxes *out)
{
	const struct diff_node *nodes = diff->nodes.items;

	vec_push(out, (struct box){ nodes, NULL, MARGIN, nodes->total.seconds[side] * scale });
	for (size_t i = 0; i < out->len; i++) {
		const struct box parent = out->items[i];
		size_t first = out->len;
		double x = parent.x;

		for (uint32_t id = parent.node->first_child; id; id = nodes[id].next_sibling) {
			struct box child = { &nodes[id], &diff->functions.items[nodes[id].function],
					     .width = nodes[id].total.seconds[side] * scale,
					     .depth = parent.depth + 1 };

			if (child.width >= MIN_BOX_WIDTH)
				vec_push(out, child);
		}
		qsort(out->items + first, out->len - first, sizeof(struct box), compare_boxes);
		for (; first < out->len; x += out->items[first++].width)
			out->items[first].x = x;
	}
}

/* @strength runs from -1, blue, through grey to 1, red. */
static void print_fill(FILE *out, double strength)
{
	static const double grey[] = { 228, 229, 231 }, red[] = { 240, 100, 80 },
			    blue[] = { 95, 160, 235 };
	const double *full = strength > 0 ? red : blue;

	fputs(" fill=\"#", out);
	for (int i = 0; i < 3; i++)
		fprintf(out, "%02x", (int)(grey[i] + (full[i] - grey[i]) * fabs(strength)));
	fputc('"', out);
}

static double strength_of(const struct diff_time *time, double noise)
{
	double change = diff_change(time);

	if (fabs(change) <= MAX(noise, 1e-9))
		return 0;
	return change / MAX(time->seconds[SIDE_A], time->seconds[SIDE_B]);
}

static char *label_of(const struct diff_function *function)
{
	if (!function)
		return xstrdup("all");
	if (function->kind == FRAME_PYTHON)
		return xasprintf("%s (%s)", function->name, function->module);
	return xasprintf("%s%s", function->name, function->kind == FRAME_KERNEL ? "_[k]" : "");
}

static void print_box(FILE *out, const struct diff *diff, const struct box *box, unsigned int top)
{
	const struct diff_time *time = &box->node->total;
	AUTO_FREE char *label = label_of(box->function);
	unsigned int y = top + box->depth * ROW_HEIGHT;
	double noise = diff_noise(diff, time), room = (box->width - 6) / CHARACTER_WIDTH;

	fputs("<g><title>", out);
	print_text(out, label, MAX_TITLE_CHARACTERS);
	fprintf(out, "\nA %.3f s, B %.3f s: %+.3f s", time->seconds[SIDE_A], time->seconds[SIDE_B],
		diff_change(time));
	if (time->seconds[SIDE_A] > 0)
		fprintf(out, " (%+.1f%%)", 100 * diff_change(time) / time->seconds[SIDE_A]);
	if (noise > 0)
		fprintf(out, ", noise %.3f s", noise);
	fprintf(out, "</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"2\"",
		box->x, y, box->width > 2 ? box->width - 1 : box->width, ROW_HEIGHT - 1);
	print_fill(out, strength_of(time, noise));
	fputs("/>", out);
	if (room >= 5) {
		fprintf(out, "<text x=\"%.1f\" y=\"%u\">", box->x + 3, y + 12);
		print_text(out, label, (size_t)room);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static void print_header(FILE *out, const struct diff *diff, unsigned int height)
{
	static const struct {
		const char *text;
		double strength;
	} legend[] = { { "more in B", 1 }, { "alike", 0 }, { "less in B", -1 } };

	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %1$d %2$u\" "
		"width=\"%1$d\" height=\"%2$u\">\n"
		"<style>text{font:11px monospace;fill:#1c2026}.h{font:600 14px sans-serif}"
		".n{font:12px sans-serif;fill:#5a626e}g:hover rect{stroke:#1c2026}</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text class=\"h\" x=\"%3$d\" y=\"28\" style=\"font-size:18px\">%4$s time from A "
		"to "
		"B: %5$+.3f s</text>\n"
		"<text class=\"n\" x=\"%3$d\" y=\"50\">Callers are above what they call, and width "
		"is time. Point at a box for its figures.</text>\n",
		WIDTH, height, MARGIN, diff->type == STACKS_CPU ? "CPU" : "Blocked",
		round(diff_change(&diff->nodes.items[0].total) * 1e3) / 1e3 + 0.0);
	for (int i = 0, x = WIDTH - 300; i < (int)ARRAY_SIZE(legend); i++, x += 100) {
		fprintf(out, "<rect x=\"%d\" y=\"39\" width=\"14\" height=\"14\" rx=\"2\"", x);
		print_fill(out, legend[i].strength);
		fprintf(out, "/><text class=\"n\" x=\"%d\" y=\"50\">%s</text>\n", x + 20,
			legend[i].text);
	}
}

static void print_caption(FILE *out, const struct diff *diff, enum diff_side side, unsigned int top)
{
	fprintf(out, "<text class=\"h\" x=\"%d\" y=\"%u\">%c: ", MARGIN, top - 9, 'A' + side);
	print_text(out, diff->labels[side], MAX_LABEL_CHARACTERS);
	fprintf(out, " <tspan class=\"n\">%.3f s", diff->nodes.items[0].total.seconds[side]);
	if (diff->scale[side] != 1)
		fprintf(out, ", scaled by %.3g", diff->scale[side]);
	fputs("</tspan></text>\n", out);
}

void render_diff_svg(FILE *out, const struct diff *diff)
{
	const double *total_s = diff->nodes.items[0].total.seconds;
	double scale = (WIDTH - 2 * MARGIN) / MAX(MAX(total_s[SIDE_A], total_s[SIDE_B]), 1e-9);
	unsigned int tops[NR_SIDES], height = HEADER_HEIGHT;
	boxes graphs[NR_SIDES] = {};

	for (int side = SIDE_B; side >= SIDE_A; side--) {
		lay_out(diff, side, scale, &graphs[side]);
		tops[side] = height + CAPTION_HEIGHT;
		height = tops[side] +
			 (graphs[side].items[graphs[side].len - 1].depth + 1) * ROW_HEIGHT;
	}
	print_header(out, diff, height + MARGIN);
	for (int side = SIDE_B; side >= SIDE_A; side--) {
		print_caption(out, diff, side, tops[side]);
		vec_foreach(box, &graphs[side])
			print_box(out, diff, box, tops[side]);
		vec_free(&graphs[side]);
	}
	fputs("</svg>\n", out);
}
