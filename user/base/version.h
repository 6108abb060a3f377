// SPDX-License-Identifier: MIT
#pragma once

#define XSYS_VERSION "0.1.0"
