// SPDX-License-Identifier: MIT
#include "render/json.h"

#include "base/text.h"

json_t *json_text_or_null(const char *text)
{
	return (text && *text ? json_string(text) : NULL) ?: json_null();
}

json_t *json_untrusted(const char *text)
{
	AUTO_FREE char *copy = xstrdup(text ?: "");

	text_make_utf8(copy, strlen(copy));
	return json_text_or_null(copy);
}

json_t *json_of_cell(struct cell cell)
{
	switch (cell.type) {
	case CELL_INTEGER:
		return json_integer(cell.integer);
	case CELL_REAL:
		return json_real(cell.real);
	case CELL_TEXT:
		return json_text_or_null(cell.text);
	default:
		return json_null();
	}
}

void json_print(FILE *out, json_t *value)
{
	json_dumpf(value, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	json_decref(value);
}
