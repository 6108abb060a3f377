// SPDX-License-Identifier: MIT
/* What the headers of mstx and HGTX compile into a program: they load the tool that a variable
 * names. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

typedef int table_getter(int module, void ****table, unsigned int *size);

static void *functions[16], **pointers[16];

static int get_table(int module, void ****table, unsigned int *size)
{
	if (module != 1)
		return 1;
	for (*size = 0; *size < 16; ++*size)
		pointers[*size] = &functions[*size];
	*table = pointers;
	return 0;
}

static const void *get_export(uint32_t id)
{
	static const struct {
		size_t size;
		table_getter *get_table;
	} callbacks = { sizeof(callbacks), get_table };

	return id == 1 ? &callbacks : NULL;
}

static int inject(const char *variable, const char *initialiser, void *argument)
{
	const char *path = getenv(variable);
	int (*initialise)(void *) = path ? dlsym(dlopen(path, RTLD_LAZY), initialiser) : NULL;

	return initialise ? initialise(argument) : -1;
}

int main(void)
{
	if (inject("MSTX_INJECTION_PATH", "InitInjectionMstx", get_table) == 0) {
		uint64_t (*start)(const char *, void *) = functions[2];
		void (*end)(uint64_t) = functions[3];
		uint64_t first = start("first", NULL), second = start("second", NULL);

		end(first);
		usleep(20000);
		end(second);
	}
	if (inject("HGTX_INJECTION64_PATH", "InitializeInjectionHgtx2", get_export) == 1) {
		((int (*)(const char *))functions[9])("pushed");
		((int (*)(void))functions[11])();
	}
}
