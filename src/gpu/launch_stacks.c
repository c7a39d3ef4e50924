#include "gpu/launch_stacks.h"

#include <math.h>

#include "base/hash.h"

#define STEPS_PER_DOUBLING 8
#define LENGTH_STEPS (64 * STEPS_PER_DOUBLING)
#define MAX_WAITING 200000

typedef VEC(struct launched) launched_list;

static int length_step(const struct launched *launched)
{
	return (int)(STEPS_PER_DOUBLING * log2((double)launched->operation.duration_ns + 1));
}

static uint64_t key_of(const struct launched *launched, int step)
{
	return hash_u64(launched->kernel + hash_u64(step));
}

static void lend(struct launch_stacks *stacks, const struct launched *launched, uint32_t stack)
{
	struct gpu_operation operation = launched->operation;

	operation.labels = stack ? launched->estimated_labels : operation.labels;
	*(stack ? &stacks->borrowed : &stacks->missing) += 1;
	gpu_operations_add(stacks->operations, &operation, stack);
}

/* Frees the list. */
static void lend_to_all(struct launch_stacks *stacks, launched_list *list, uint32_t stack)
{
	vec_for_each(launched, list)
		lend(stacks, launched, stack);
	stacks->waiting_count -= list->count;
	vec_free(list);
	free(list);
}

void launch_stacks_add(struct launch_stacks *stacks, const struct launched *launched,
		       uint32_t stack)
{
	uint64_t key = key_of(launched, length_step(launched));
	launched_list *list = intmap_get_pointer(&stacks->waiting, key);

	if (stack) {
		stacks->own++;
		gpu_operations_add(stacks->operations, &launched->operation, stack);
		intmap_put(&stacks->lenders, key, stack);
		if (list) {
			intmap_remove(&stacks->waiting, key);
			lend_to_all(stacks, list, stack);
		}
		return;
	}
	stack = launched->kernel ? intmap_get(&stacks->lenders, key) : 0;
	if (stack || !launched->kernel)
		return lend(stacks, launched, stack);
	if (!list)
		intmap_put_pointer(&stacks->waiting, key, list = xcalloc(1, sizeof(*list)));
	vec_push(list, *launched);
	if (++stacks->waiting_count > MAX_WAITING)
		launch_stacks_flush(stacks);
}

static uint32_t nearest_lender(const struct launch_stacks *stacks, const struct launched *launched)
{
	int step = length_step(launched);
	uint32_t stack = 0;

	for (int distance = 1; !stack && distance < LENGTH_STEPS; distance++)
		stack = intmap_get(&stacks->lenders, key_of(launched, step - distance))
				?: intmap_get(&stacks->lenders, key_of(launched, step + distance));
	return stack;
}

void launch_stacks_flush(struct launch_stacks *stacks)
{
	intmap_for_each(slot, &stacks->waiting) {
		launched_list *list = intmap_slot_pointer(slot);

		lend_to_all(stacks, list, nearest_lender(stacks, list->items));
	}
	intmap_deinit(&stacks->waiting);
}

void launch_stacks_deinit(struct launch_stacks *stacks)
{
	intmap_for_each(slot, &stacks->waiting)
		vec_free((launched_list *)intmap_slot_pointer(slot));
	intmap_deinit_and_free(&stacks->waiting);
	intmap_deinit(&stacks->lenders);
}
