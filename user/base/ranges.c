// SPDX-License-Identifier: MIT
#include "base/ranges.h"

#include "base/text.h"
#include "base/units.h"

int ranges_parse(const char *text, id_ranges *ranges)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = text_trim(copy);

	if (starts_with(rest, "[") && ends_with(rest, "]")) {
		rest[strlen(rest) - 1] = '\0';
		rest++;
	}
	for (char *item; (item = text_next_item(&rest));) {
		const char *from = strsep(&item, "-");
		uint64_t first, last;

		if (parse_uint(from, &first) || parse_uint(item ?: from, &last) || first > last ||
		    last > INT32_MAX)
			return -EINVAL;
		vec_push(ranges, (struct id_range){ first, last });
	}
	return 0;
}

bool ranges_contain(const id_ranges *ranges, int64_t id)
{
	vec_foreach(range, ranges)
		if (id >= range->first && id <= range->last)
			return true;
	return false;
}

bool ranges_add(id_ranges *ranges, uint32_t id)
{
	struct id_range *last = ranges->len ? &ranges->items[ranges->len - 1] : NULL;

	if (last && last->last == id)
		return false;
	if (last && last->last + 1 == id)
		last->last = id;
	else
		vec_push(ranges, (struct id_range){ id, id });
	return true;
}

void ranges_add_span(id_ranges *ranges, uint32_t first, uint32_t end)
{
	if (first >= end)
		return;
	ranges_add(ranges, first);
	ranges->items[ranges->len - 1].last = end - 1;
}

size_t ranges_count(const id_ranges *ranges)
{
	size_t count = 0;

	vec_foreach(range, ranges)
		count += (size_t)range->last - range->first + 1;
	return count;
}

void ranges_format(struct buffer *out, const id_ranges *ranges, size_t max_ranges)
{
	for (size_t i = 0; i < ranges->len; i++) {
		const struct id_range *range = &ranges->items[i];

		if (max_ranges && i == max_ranges) {
			buffer_printf(out, ",...");
			return;
		}
		buffer_printf(out, "%s%u", i ? "," : "", range->first);
		if (range->last != range->first)
			buffer_printf(out, "-%u", range->last);
	}
}
