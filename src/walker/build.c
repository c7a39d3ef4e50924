#include "walker/build.h"

#include "base/hash.h"
#include "unwind/split_parts.h"

void build_free(struct build *build)
{
	if (!build)
		return;
	vec_free(&build->functions);
	free(build->problem);
	free(build->path);
	free(build);
}

void build_add_function(struct build *build, uint64_t start, uint64_t end, enum role role)
{
	vec_push(&build->functions, (struct role_range){ start, end, role });
}

void build_add_split_parts(struct build *build, struct unwind_info *info,
			   struct role_range function)
{
	AUTO_VEC code_ranges parts = { 0 };

	split_parts_find(info, (struct code_range){ function.start, function.end }, &parts);
	vec_for_each(part, &parts)
		build_add_function(build, part->start, part->end, function.role);
}

static int by_start(const void *left, const void *right)
{
	const struct role_range *a = left, *b = right;

	return ORDER(a->start, b->start) ?: ORDER(a->role, b->role);
}

enum role build_role(struct build *build, uint64_t elf_vaddr)
{
	struct role_range *recent = &build->recent[hash_u64(elf_vaddr) % ARRAY_SIZE(build->recent)];

	if (build->sorted_count != build->functions.count) {
		vec_sort(&build->functions, by_start);
		memset(build->recent, 0, sizeof(build->recent));
		build->sorted_count = build->functions.count;
	}
	if (elf_vaddr < recent->start || elf_vaddr >= recent->end) {
		size_t rank = vec_rank(&build->functions, start, elf_vaddr);
		bool is_named = rank && elf_vaddr < build->functions.items[rank - 1].end;

		*recent = (struct role_range){ elf_vaddr, elf_vaddr + 1,
					       is_named ? build->functions.items[rank - 1].role
							: ROLE_UNNAMED };
	}
	return recent->role;
}
