// SPDX-License-Identifier: MIT
/* Reads sys.modules["threading"]._active, a dict of idents to Thread objects, and their _name. */
#include "stack/python_names.h"

#include "stack/python_code.h"

#define WORD sizeof(uint64_t)
#define MAX_DICT_ENTRIES (1 << 16)
/* Corrupt objects could otherwise have us search that many entries of each of that many. */
#define MAX_KEYS_SEARCHED (1 << 20)
#define DIGIT_BITS 30

/* From the end of an object's header. */
#define DICT_KEYS 16
#define DICT_VALUES 24
#define TYPE_DICT_OFFSET 272
#define TYPE_SHARED_KEYS(minor) ((minor) == 11 ? 856 : 864)

struct heap {
	struct memory *memory;
	const struct python_build *build;
	unsigned int minor, header;
	uint32_t keys_searched;
};

/* The entries of a dict or of an object's attributes, whose values may be kept apart. */
struct entries {
	uint64_t first_key, stride, count;
	uint64_t values; /* 0: each follows its key */
};

static uint64_t word_at(const struct heap *heap, uint64_t address)
{
	return target_word(heap->memory, address);
}

static struct entries entries_of_keys(const struct heap *heap, uint64_t keys, uint64_t values)
{
	struct entries out = { .values = values && heap->minor >= 13 ? values + WORD : values };
	uint64_t sizes = word_at(heap, keys + 8), first;
	bool has_hashes = true;

	if (heap->minor <= 10) {
		first = keys + 40 + sizes * (sizes <= UINT8_MAX ? 1 : sizes <= UINT16_MAX ? 2 : 4);
		out.count = word_at(heap, keys + 32);
	} else {
		/* The bytes are: log2 of the size, log2 of the index's bytes, and the kind. */
		first = keys + 32 + (UINT64_C(1) << (sizes >> 8 & 63));
		has_hashes = !(sizes >> 16 & 0xff);
		out.count = word_at(heap, keys + 24);
	}
	out.first_key = first + (has_hashes ? WORD : 0);
	out.stride = (has_hashes ? 3 : 2) * WORD;
	out.count = MIN(out.count, MAX_DICT_ENTRIES);
	/* A corrupt count mostly leads out of the heap. */
	if (out.count && memory_read(heap->memory, out.first_key + (out.count - 1) * out.stride,
				     &(uint64_t){ 0 }, WORD))
		out.count = 0;
	return out;
}

static struct entries entries_of_dict(const struct heap *heap, uint64_t dict)
{
	return entries_of_keys(heap, word_at(heap, dict + heap->header + DICT_KEYS),
			       word_at(heap, dict + heap->header + DICT_VALUES));
}

static uint64_t key_at(const struct heap *heap, const struct entries *entries, uint64_t index)
{
	return word_at(heap, entries->first_key + index * entries->stride);
}

static uint64_t value_at(const struct heap *heap, const struct entries *entries, uint64_t index)
{
	return word_at(heap, entries->values ? entries->values + index * WORD :
					       entries->first_key + index * entries->stride + WORD);
}

static char *text_of(const struct heap *heap, uint64_t object)
{
	struct python_text text;

	python_read_text(heap->memory, &heap->build->process.layout, object, &text);
	return python_text_to_utf8(&text);
}

static uint64_t lookup(struct heap *heap, struct entries entries, const char *name)
{
	for (uint64_t i = 0; i < entries.count && heap->keys_searched < MAX_KEYS_SEARCHED;
	     i++, heap->keys_searched++) {
		uint64_t key = key_at(heap, &entries, i);

		if (!key || word_at(heap, key + heap->header) != strlen(name))
			continue;

		AUTO_FREE char *text = text_of(heap, key);

		if (streq(text, name))
			return value_at(heap, &entries, i);
	}
	return 0;
}

/* From 3.11, an instance has a dict only once someone asks for it, and bare values until then. */
static struct entries attributes_of(const struct heap *heap, uint64_t object)
{
	uint64_t type = word_at(heap, object + heap->header - WORD) + heap->header;
	uint64_t dict = word_at(heap, object - (heap->build->is_free_threaded ? 1 : 3) * WORD);
	uint64_t values = 0;

	if (heap->minor <= 10)
		dict = word_at(heap, object + word_at(heap, type + TYPE_DICT_OFFSET));
	else if (heap->minor == 11)
		values = word_at(heap, object - 4 * WORD);
	else if (heap->minor == 12)
		values = dict & 1 ? dict + 1 : 0;
	else if (!dict)
		values = object + heap->header;
	if (!values)
		return entries_of_dict(heap, dict);
	return entries_of_keys(heap, word_at(heap, type + TYPE_SHARED_KEYS(heap->minor)), values);
}

static uint64_t integer_of(const struct heap *heap, uint64_t object)
{
	uint64_t size = word_at(heap, object + heap->header), value = 0;
	uint32_t digits[3] = {};

	size = heap->minor >= 12 ? size >> 3 : size;
	if (size <= ARRAY_SIZE(digits))
		memory_read(heap->memory, object + heap->header + WORD, digits,
			    size * sizeof(*digits));
	for (size_t i = 0; i < ARRAY_SIZE(digits); i++)
		value |= (uint64_t)digits[i] << DIGIT_BITS * i;
	return value;
}

void python_read_thread_names(struct memory *memory, const struct python_build *build,
			      uint64_t interpreter, struct map *names)
{
	const struct python_layout *layout = &build->process.layout;
	struct heap heap = { memory, build, build->minor, layout->object_header_bytes };
	uint64_t modules = word_at(&heap, interpreter + layout->interpreter_modules);
	uint64_t threading = lookup(&heap, entries_of_dict(&heap, modules), "threading");
	uint64_t globals = threading ? word_at(&heap, threading + heap.header) : 0;
	struct entries active =
		entries_of_dict(&heap, lookup(&heap, entries_of_dict(&heap, globals), "_active"));

	for (uint64_t i = 0; i < active.count; i++) {
		uint64_t thread = value_at(&heap, &active, i);
		uint64_t name = thread ? lookup(&heap, attributes_of(&heap, thread), "_name") : 0;
		uint64_t ident = integer_of(&heap, key_at(&heap, &active, i));

		if (name && !map_get(names, ident))
			map_set_pointer(names, ident, text_of(&heap, name));
	}
}
