// SPDX-License-Identifier: MIT
/* The formats of a stack dump. */
#pragma once

#include "analysis/diagnosis.h"

/* The diagnosis, then the stacks. Without @full, a job is cut down to one screen. */
void render_dump_text(FILE *out, const struct findings *findings, bool full);
/* Only the diagnosis. */
void render_diagnosis_text(FILE *out, const struct diagnosis *diagnosis);
void render_dump_json(FILE *out, const struct findings *findings);
/* STAT's graph: 2D has each thread's latest stack, 3D those of every look. */
void render_dump_dot(FILE *out, const struct snapshot *snapshot, bool in_3d);
/* Ascend's text for one process. It needs the dump's attachments. */
void render_stackcore(FILE *out, const struct snapshot *snapshot,
		      const struct dumped_process *process);
