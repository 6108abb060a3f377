// SPDX-License-Identifier: MIT
/* What the doubles of device libraries share: a test sets the scene with files in its directory. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline bool product_is(const char *name)
{
	return strcmp(getenv("DOUBLE_PRODUCT") ?: "", name) == 0;
}

/* Whether there is a file "WHAT-ID". */
static inline bool scene_has(const char *what, int id)
{
	char path[64];

	snprintf(path, sizeof(path), "%s-%d", what, id);
	return access(path, F_OK) == 0;
}

/* Blocks while "hang-ID" exists; then tells whether "fail-ID" does. */
static inline bool device_fails(int id)
{
	while (scene_has("hang", id))
		usleep(10000);
	return scene_has("fail", id);
}

/* The numbers in the file "pids". */
static inline int scene_pids(int *pids, int max)
{
	FILE *file = fopen("pids", "re");
	char line[32];
	int count = 0;

	while (file && count < max && fgets(line, sizeof(line), file))
		pids[count++] = (int)strtol(line, NULL, 10);
	if (file)
		fclose(file);
	return count;
}
