// SPDX-License-Identifier: MIT
/* Fills the tables that BPF unwinds by, with the code that stacks have really run through. */
#pragma once

#include "kernel/programs.h"
#include "stack/walk.h"

struct teacher;

/* Once a program that includes bpf/stack.h has been loaded. */
int teacher_open(const struct programs *programs, struct teacher **out);
void teacher_close(struct teacher *teacher);

/* Publish the pages of @walk's frames and its lessons; and for a @process, their mappings. */
void teacher_teach(struct teacher *teacher, const struct view *view, const struct native_walk *walk,
		   const struct task_identity *process);

/* Start @pid's entry afresh: empty, or as a copy of @parent_pid's unless that is 0. */
void teacher_begin_space(struct teacher *teacher, uint32_t pid, uint32_t parent_pid);
void teacher_set_python(struct teacher *teacher, uint32_t pid, const struct python_process *python);
/* Withdraw what @mapping has replaced. */
void teacher_unmap(struct teacher *teacher, struct space *space, struct mapping *mapping);
/* The first of @frames that BPF left by rows which were withdrawn too late; or @count. */
size_t teacher_first_misread_frame(const struct view *view, const struct native_frame *frames,
				   size_t count);
void teacher_end_space(struct teacher *teacher, uint32_t pid);

void teacher_allow_copies(struct teacher *teacher, int64_t count);
/* Have every Python code object described again. */
void teacher_forget_codes(struct teacher *teacher);
/* How many pages have had to make room for others. */
uint64_t teacher_evictions(const struct teacher *teacher);
