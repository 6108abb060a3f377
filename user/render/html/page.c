// SPDX-License-Identifier: MIT
/*
 * One self-contained page: user/viewer/page.html with each {{slot}} filled. Whatever comes from
 * the report is in base64, so no name in it can be taken for markup.
 */
#include <zlib.h>

#include "base/log.h"
#include "render/export.h"
#include "render/html/payload.h"

/* Higher levels take three times as long to save a twentieth. */
#define COMPRESSION_LEVEL 3

static const struct asset {
	const char *name, *text;
} assets[] = {
#include "viewer_assets.h"
};

static const char *asset_text(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(assets); i++)
		if (streq(assets[i].name, name))
			return assets[i].text;
	abort();
}

static void print_base64(FILE *out, const void *data, size_t size)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
				     "0123456789+/";
	const uint8_t *bytes = data;

	for (size_t at = 0; at < size; at += 3) {
		size_t count = MIN(size - at, 3);
		uint32_t group = 0;

		for (size_t i = 0; i < count; i++)
			group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			putc_unlocked(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
	}
}

/* An import map lets the modules stay modules in a single file, with no bundler. */
static void print_import_map(FILE *out)
{
	const char *separator = "";

	fputs("{\"imports\": {", out);
	for (size_t i = 0; i < ARRAY_SIZE(assets); i++) {
		if (!ends_with(assets[i].name, ".js"))
			continue;

		AUTO_FREE char *source =
			xasprintf("%s//# sourceURL=viewer/%s\n", assets[i].text, assets[i].name);

		fprintf(out, "%s\n\"viewer/%s\": \"data:text/javascript;base64,", separator,
			assets[i].name);
		print_base64(out, source, strlen(source));
		fputc('"', out);
		separator = ",";
	}
	fputs("}}", out);
}

static int write_html(FILE *out, struct report *report, const struct export_options *options)
{
	AUTO_BUFFER struct buffer payload = {};
	int err = page_payload_build(report, &payload);

	if (err)
		return err;

	uLongf size = compressBound(payload.len);
	AUTO_FREE Bytef *packed = xmalloc(size);
	const char *rest = asset_text("page.html");

	if (compress2(packed, &size, (Bytef *)payload.data, payload.len, COMPRESSION_LEVEL) != Z_OK)
		return log_fail(-ENOMEM, "no memory to compress the page; "
					 "cut it with --from, --to");
	for (const char *slot; (slot = strstr(rest, "{{")); rest = strstr(slot, "}}") + 2) {
		fwrite(rest, 1, slot - rest, out);
		if (starts_with(slot, "{{style}}"))
			fputs(asset_text("style.css"), out);
		else if (starts_with(slot, "{{modules}}"))
			print_import_map(out);
		else
			print_base64(out, packed, size);
	}
	fputs(rest, out);
	return 0;
}

const struct export_format html_format = { "html", false, write_html };
