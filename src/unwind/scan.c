#include "unwind/scan.h"

#include "base/intmap.h"

#define MAX_STEPS 4096
#define MAX_STEPS_TO_RETURN 65536 /* a kernel of OpenBLAS has some 30,000 instructions */
#define MAX_SHARING 1024
#define MAX_OPEN_PATHS 64
#define BLOCK_SIZE 1024

struct scan {
	const struct code_view *view;
	uint64_t goal; /* an address to stop at, or 0 */
	size_t max_steps;
	bool trusts_calls; /* to return */
	/* If it is set: gets each address for as long as `rule` holds, and the scan goes no
	 * further. */
	vec_u64 *sharing;
	struct rule rule;
	struct intmap visited;
	struct scan_path open_paths[MAX_OPEN_PATHS];
	size_t open_count;

	/* The code that was read last. */
	uint64_t block_vaddr;
	size_t block_size;
	uint8_t block[BLOCK_SIZE];
};

/* The arrays are not zeroed: they are large, and a search for a prologue starts many scans. */
static void scan_init(struct scan *scan, const struct code_view *view, uint64_t start,
		      bool after_call, uint64_t goal)
{
	scan->view = view;
	scan->goal = goal;
	scan->max_steps = MAX_STEPS;
	scan->trusts_calls = false;
	scan->sharing = NULL;
	scan->visited = (struct intmap){ 0 };
	scan->open_paths[0] =
		(struct scan_path){ start, scan_first_state(after_call), after_call, after_call };
	scan->open_count = 1;
	scan->block_vaddr = scan->block_size = 0;
}

static struct bytes fetch(struct scan *scan, uint64_t elf_vaddr)
{
	const struct code_view *view = scan->view;
	uint64_t at = elf_vaddr - scan->block_vaddr;

	if (at >= scan->block_size || at + MAX_INSTRUCTION_SIZE > scan->block_size) {
		scan->block_vaddr = elf_vaddr;
		scan->block_size =
			view->read ? view->read(view->context, elf_vaddr, scan->block, BLOCK_SIZE)
				   : object_read(view->object, elf_vaddr, scan->block, BLOCK_SIZE);
		at = 0;
	}
	return (struct bytes){ scan->block + at, scan->block_size - at };
}

/* Returns true at a return or a tail call. Branches are not taken, but left as open paths. */
static bool follow(struct scan *scan, struct scan_path *path)
{
	const struct code_view *view = scan->view;
	uint64_t target = 0;

	while (scan->visited.count < scan->max_steps &&
	       !intmap_get(&scan->visited, path->elf_vaddr)) {
		intmap_put(&scan->visited, path->elf_vaddr, 1);
		if (path->elf_vaddr == scan->goal ||
		    view->cover(view->context, path->elf_vaddr) != CODE_WITHOUT_CFI)
			return false;
		if (scan->sharing && (path->passed_call || !scan_keeps_rule(path, scan->rule)))
			return false;
		if (scan->sharing)
			vec_push(scan->sharing, path->elf_vaddr);
		enum scan_flow flow = scan_step(path, fetch(scan, path->elf_vaddr), &target);

		if (flow == FLOW_STOP)
			return false;
		path->after_call = flow == FLOW_CALL && !scan->trusts_calls;
		path->passed_call |= path->after_call;
		if (flow == FLOW_LEAVE || flow == FLOW_UNKNOWN) {
			/* What comes next is not reached this way, even if it is the goal. */
			path->elf_vaddr = 0;
			return flow == FLOW_LEAVE;
		}
		if (flow == FLOW_JUMP) {
			path->elf_vaddr = target;
			if (view->cover(view->context, target) == CODE_FUNCTION_START)
				return true;
		} else if (flow == FLOW_BRANCH && scan->open_count < MAX_OPEN_PATHS) {
			scan->open_paths[scan->open_count] = *path;
			scan->open_paths[scan->open_count++].elf_vaddr = target;
		}
	}
	return false;
}

struct rule scan_to_return(const struct code_view *view, uint64_t address, bool after_call,
			   bool *certain)
{
	struct rule found = { 0 };
	bool is_hidden = false;
	struct scan scan;

	scan_init(&scan, view, address, after_call, 0);
	scan.max_steps = view->object ? MAX_STEPS_TO_RETURN : MAX_STEPS;
	*certain = false;
	while (scan.open_count && !*certain) {
		struct scan_path path = scan.open_paths[--scan.open_count];
		struct rule rule =
			follow(&scan, &path) ? scan_rule_at_start(&path) : (struct rule){ 0 };

		is_hidden |= rule.kind == RULE_STOP;
		if (rule.kind == RULE_NONE || rule.kind == RULE_STOP ||
		    (found.kind != RULE_NONE && path.passed_call))
			continue;
		found = rule;
		*certain = !path.passed_call;
	}
	intmap_deinit(&scan.visited);
	return is_hidden && found.kind == RULE_NONE && view->object
		       ? (struct rule){ .kind = RULE_STOP }
		       : found;
}

struct rule code_find_return(const struct code_view *view, uint64_t elf_vaddr, bool *certain)
{
	uint64_t callee;

	return scan_to_return(view, elf_vaddr, code_follows_call(view->object, elf_vaddr, &callee),
			      certain);
}

/* Returns whether any path has come to the goal. */
static bool follow_all(struct scan *scan)
{
	bool has_arrived = false;

	while (scan->open_count && !has_arrived) {
		struct scan_path path = scan->open_paths[--scan->open_count];

		follow(scan, &path);
		has_arrived = scan->goal && path.elf_vaddr == scan->goal;
	}
	intmap_deinit(&scan->visited);
	return has_arrived;
}

void code_find_same_rule(const struct code_view *view, uint64_t elf_vaddr, struct rule rule,
			 vec_u64 *addresses)
{
	struct scan scan;

	scan_init(&scan, view, elf_vaddr, false, 0);
	scan.max_steps = MAX_SHARING;
	scan.sharing = addresses;
	scan.rule = rule;
	follow_all(&scan);
}

bool scan_reaches(const struct code_view *view, uint64_t start, uint64_t goal)
{
	struct scan scan;

	scan_init(&scan, view, start, false, goal);
	scan.trusts_calls = true;
	return follow_all(&scan);
}

struct rule scan_from_prologue(const struct code_view *view, uint64_t start, uint64_t goal)
{
	struct rule rule = { 0 };
	struct scan scan;

	scan_init(&scan, view, start, false, goal);
	while (scan.open_count && rule.kind == RULE_NONE) {
		struct scan_path path = scan.open_paths[--scan.open_count];

		follow(&scan, &path);
		if (path.elf_vaddr == goal)
			rule = scan_rule_at_end(&path);
	}
	intmap_deinit(&scan.visited);
	return rule;
}
