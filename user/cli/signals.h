// SPDX-License-Identifier: MIT
#pragma once

/*
 * Take Ctrl-C, SIGTERM, SIGHUP and SIGCHLD through the returned descriptor from now on, and keep
 * a closed pipe or a file size limit from killing xsys. Call it after forking a command.
 */
int signals_open(void);
/* The next signal's number, or 0. */
int signals_read(int fd);
