// SPDX-License-Identifier: MIT
#include "stack/kernel_symbols.h"

#include "base/log.h"
#include "kernel/programs.h"
#include "kernel_symbol.skel.h"

void kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_symbol *out)
{
	*out = (struct kernel_symbol){ .module = "kernel" };
	if (!symbols->bpf && !symbols->failed) {
		symbols->bpf = kernel_symbol_bpf__open_and_load();
		symbols->failed = !symbols->bpf;
		if (symbols->failed)
			log_warning("kernel functions go unnamed: this kernel lacks "
				    "bpf_snprintf()");
	}
	if (symbols->failed)
		return;
	symbols->bpf->bss->address = address;
	/* Where the kernel knows no name it prints the address, which must not reach a report. */
	if (programs_run(symbols->bpf->progs.name_address) ||
	    starts_with(symbols->bpf->bss->name, "0x"))
		return;
	snprintf(out->function, sizeof(out->function), "%s", symbols->bpf->bss->name);

	char *module = strstr(out->function, " [");

	if (module) {
		module[0] = '\0';
		module[strcspn(module + 2, " ]") + 2] = '\0';
		out->module = module + 2;
	}
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
	kernel_symbol_bpf__destroy(symbols->bpf);
}
