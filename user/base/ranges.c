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
