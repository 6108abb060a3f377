// SPDX-License-Identifier: MIT
#include "stack/kernel_symbols.h"

#include "base/log.h"
#include "kernel/programs.h"
#include "kernel_symbol.skel.h"

/* Beyond this from the last symbol, an address is in code that has none. */
#define MAX_FUNCTION_BYTES (1 << 20)

static int compare_addresses(const void *left, const void *right)
{
	const struct listed_symbol *a = left, *b = right;

	/* Of aliases, the kernel prints the first; the search takes the last. */
	if (a->address == b->address)
		return (a->name < b->name) - (a->name > b->name);
	return a->address < b->address ? -1 : 1;
}

/* A line is "ADDRESS TYPE NAME", and for a module's symbol a tab and "[MODULE]". */
static void read_kallsyms(struct kernel_symbols *symbols)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024], *rest;

	while (file && fgets(line, sizeof(line), file)) {
		uint64_t address = strtoull(line, &rest, 16);

		if (!address || strlen(rest) < 4 || !strchr("tTwW", rest[1]))
			continue;
		rest[strcspn(rest, "\n")] = '\0';
		vec_push(&symbols->listed, (struct listed_symbol){ address, symbols->names.len });
		buffer_append(&symbols->names, rest + 3, strlen(rest + 3) + 1);
	}
	if (file)
		fclose(file);
	vec_sort(&symbols->listed, compare_addresses);
	if (!symbols->listed.len)
		log_warning("kernel functions go unnamed: /proc/kallsyms hides their addresses");
}

static const char *find_listed(const struct kernel_symbols *symbols, uint64_t address)
{
	const struct listed_symbol *listed = symbols->listed.items;
	size_t count = COUNT_LEADING(symbols->listed.len, i, listed[i].address <= address);

	return count && address - listed[count - 1].address < MAX_FUNCTION_BYTES ?
		       symbols->names.data + listed[count - 1].name :
		       "";
}

static const char *ask_kernel(struct kernel_symbol_bpf *bpf, uint64_t address)
{
	bpf->bss->address = address;
	/* Where the kernel knows no name it prints the address, which must not reach a report. */
	return programs_run(bpf->progs.name_address) || starts_with(bpf->bss->name, "0x") ?
		       "" :
		       bpf->bss->name;
}

void kernel_symbols_prepare(struct kernel_symbols *symbols)
{
	symbols->is_open = !kernel_has_snprintf();
	if (symbols->is_open)
		read_kallsyms(symbols);
}

void kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_symbol *out)
{
	*out = (struct kernel_symbol){ .module = "kernel" };
	if (!symbols->is_open) {
		symbols->is_open = true;
		symbols->bpf = kernel_has_snprintf() ? kernel_symbol_bpf__open_and_load() : NULL;
		if (!symbols->bpf)
			read_kallsyms(symbols);
	}
	snprintf(out->function, sizeof(out->function), "%s",
		 symbols->bpf ? ask_kernel(symbols->bpf, address) : find_listed(symbols, address));

	char *module = strpbrk(out->function, " \t");

	if (module && module[1] == '[') {
		module[0] = '\0';
		module[strcspn(module + 2, " ]") + 2] = '\0';
		out->module = module + 2;
	}
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
	kernel_symbol_bpf__destroy(symbols->bpf);
	vec_free(&symbols->listed);
	buffer_free(&symbols->names);
}
