// SPDX-License-Identifier: MIT
#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

struct unit {
	const char *suffix;
	uint64_t factor;
};

int parse_uint(const char *text, uint64_t *out)
{
	AUTO_FREE char *copy = xstrdup(text);
	const char *digits = text_trim(copy);

	if (!*digits || digits[strspn(digits, "0123456789")])
		return -EINVAL;
	errno = 0;

	uint64_t value = strtoull(digits, NULL, 10);

	if (errno)
		return -ERANGE;
	*out = value;
	return 0;
}

static int parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *out)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *number = text_trim(copy), *end;
	long double value = strtold(number, &end);

	/* strtold() alone would also take signs, exponents, hex and "nan". */
	if (end == number || end != number + strspn(number, "0123456789."))
		return -EINVAL;
	end = text_trim(end);
	for (size_t i = 0; i < count; i++) {
		if (strcasecmp(end, units[i].suffix) != 0)
			continue;
		value = value * units[i].factor + 0.5L;
		if (value >= (long double)INT64_MAX)
			return -ERANGE;
		*out = (uint64_t)value;
		return 0;
	}
	return -EINVAL;
}

int parse_duration(const char *text, uint64_t *out_ns)
{
	static const struct unit units[] = {
		{ "", NS_PER_S },	  { "ns", 1 },
		{ "us", NS_PER_US },	  { "ms", NS_PER_MS },
		{ "s", NS_PER_S },	  { "sec", NS_PER_S },
		{ "m", 60 * NS_PER_S },	  { "min", 60 * NS_PER_S },
		{ "h", 3600 * NS_PER_S }, { "d", 86400 * NS_PER_S },
	};

	return parse_scaled(text, units, ARRAY_SIZE(units), out_ns);
}

int parse_size(const char *text, uint64_t *out_bytes)
{
	static const struct unit units[] = {
		{ "", 1 },
		{ "B", 1 },
		{ "K", 1ULL << 10 },
		{ "KB", 1ULL << 10 },
		{ "KiB", 1ULL << 10 },
		{ "M", 1ULL << 20 },
		{ "MB", 1ULL << 20 },
		{ "MiB", 1ULL << 20 },
		{ "G", 1ULL << 30 },
		{ "GB", 1ULL << 30 },
		{ "GiB", 1ULL << 30 },
		{ "T", 1ULL << 40 },
		{ "TB", 1ULL << 40 },
		{ "TiB", 1ULL << 40 },
	};

	return parse_scaled(text, units, ARRAY_SIZE(units), out_bytes);
}

/* @units ascend; each is used from @threshold times its factor. */
static struct formatted format_scaled(uint64_t value, const struct unit *units, size_t count,
				      const uint64_t *thresholds)
{
	struct formatted out;
	size_t at = count - 1;

	while (at && value < units[at].factor * (thresholds ? thresholds[at] : 1))
		at--;

	double scaled = (double)value / units[at].factor;
	bool whole = scaled >= 100 || value % units[at].factor == 0;

	snprintf(out.text, sizeof(out.text), "%.*f %s", whole ? 0 : 1, scaled, units[at].suffix);
	return out;
}

struct formatted format_duration(uint64_t ns)
{
	static const struct unit units[] = {
		{ "ns", 1 },
		{ "us", NS_PER_US },
		{ "ms", NS_PER_MS },
		{ "s", NS_PER_S },
		{ "min", 60 * NS_PER_S },
		{ "h", 3600 * NS_PER_S },
		{ "d", 86400 * NS_PER_S },
	};
	static const uint64_t thresholds[] = { 1, 1, 1, 1, 10, 2, 2 };

	if (!ns)
		return (struct formatted){ "0 s" };
	return format_scaled(ns, units, ARRAY_SIZE(units), thresholds);
}

struct formatted format_size(uint64_t bytes)
{
	static const struct unit units[] = {
		{ "B", 1 },
		{ "KiB", 1ULL << 10 },
		{ "MiB", 1ULL << 20 },
		{ "GiB", 1ULL << 30 },
		{ "TiB", 1ULL << 40 },
	};

	return format_scaled(bytes, units, ARRAY_SIZE(units), NULL);
}

struct formatted format_count(uint64_t count)
{
	struct formatted out = {};
	char digits[24];
	int len = snprintf(digits, sizeof(digits), "%" PRIu64, count), at = 0;

	for (int i = 0; i < len; i++) {
		if (i && (len - i) % 3 == 0)
			out.text[at++] = ',';
		out.text[at++] = digits[i];
	}
	return out;
}
