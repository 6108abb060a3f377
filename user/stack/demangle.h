// SPDX-License-Identifier: MIT
#pragma once

#include <stddef.h>

/* C++ and Rust names, without parameters and cut to fit; any other name as it is. */
void demangle(const char *name, char *out, size_t size);
