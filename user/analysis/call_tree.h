// SPDX-License-Identifier: MIT
/* A prefix tree of stacks, whose nodes know who passes through them. A zeroed tree is empty. */
#pragma once

#include "base/map.h"
#include "base/ranges.h"
#include "report/model.h"

#define CALL_TREE_ROOT 0

struct call_node {
	const struct frame *frame; /* NULL in the root, and in a node that the caller made up */
	uint32_t parent, first_child, next_sibling; /* 0 for none; the newest child is first */
	id_ranges members;
	uint64_t weight;
};

struct call_tree {
	VEC(struct call_node) nodes; /* a parent before its children */
	struct map children;
};

/* The child of @parent with @key, made for @frame if it is new. */
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t key,
			 const struct frame *frame);
/* Add @member to @node and its ancestors. Members must come in ascending order. */
void call_tree_add_member(struct call_tree *tree, uint32_t node, uint32_t member);
void call_tree_free(struct call_tree *tree);

#define call_tree_foreach_child(child, tree, node)                          \
	for (uint32_t child = (tree)->nodes.items[node].first_child; child; \
	     (child) = (tree)->nodes.items[child].next_sibling)
