// SPDX-License-Identifier: MIT
#pragma once

#include "collect/session.h"

/*
 * Put the tables that msprof wrote under @directory in the report, as attachments called
 * "table/NAME". Returns whether there were some and all went in whole; otherwise it has warned.
 */
bool msprof_import(struct session *session, const char *directory);
