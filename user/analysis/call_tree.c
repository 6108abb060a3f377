// SPDX-License-Identifier: MIT
#include "analysis/call_tree.h"

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t key,
			 const struct frame *frame)
{
	uint32_t child = map_get(&tree->children, map_key(parent, key));

	if (child)
		return child;

	uint32_t sibling = vec_slot(&tree->nodes, parent)->first_child;

	child = tree->nodes.len;
	vec_push(&tree->nodes, (struct call_node){ frame, parent, .next_sibling = sibling });
	tree->nodes.items[parent].first_child = child;
	map_set(&tree->children, map_key(parent, key), child);
	return child;
}

void call_tree_add_member(struct call_tree *tree, uint32_t node, uint32_t member)
{
	vec_slot(&tree->nodes, node);
	while (ranges_add(&tree->nodes.items[node].members, member))
		node = tree->nodes.items[node].parent;
}

void call_tree_free(struct call_tree *tree)
{
	vec_foreach(node, &tree->nodes)
		vec_free(&node->members);
	vec_free(&tree->nodes);
	map_free(&tree->children);
}
