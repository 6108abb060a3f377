// SPDX-License-Identifier: MIT
#pragma once

#include "base/units.h"

/* Such as "futex"; "syscall_470" for one that is newer than the headers we were built with. */
struct formatted syscall_name(int number);
