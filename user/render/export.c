// SPDX-License-Identifier: MIT
#include "render/export.h"

const struct export_format *const export_formats[] = {
	/* clang-format off */
	&folded_format,
	&pprof_format,
	&perfetto_format,
	&chrome_format,
	&sqlite_format,
	&csv_format,
	&html_format,
	&json_format,
	&dot_format,
	&text_format,
	&xpu_timer_format,
	NULL,
	/* clang-format on */
};

const char **export_format_names(void)
{
	const char **names = xcalloc(ARRAY_SIZE(export_formats), sizeof(*names));

	for (size_t i = 0; export_formats[i]; i++)
		names[i] = export_formats[i]->name;
	return names;
}
