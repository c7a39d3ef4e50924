/* A function's instructions, from the binaries that its samples were in. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "annotate/objdump.h"
#include "annotate/weigh.h"
#include "object/debug_file.h"
#include "os/caller.h"
#include "profile/libtype.h"
#include "symbol/extents.h"
#include "symbol/symbolizer.h"

/* A small function may have been inlined into thousands. */
#define MAX_BLOCKS 16
#define MAX_BLOCK_SIZE ((uint64_t)1 << 20)

/* A block with more instructions keeps only those near one that has samples. */
#define MAX_WHOLE_BLOCK 400
#define CONTEXT_INSTRUCTIONS 8

/* A location of the function. */
struct site {
	uint32_t location;
	struct object *object; /* NULL if there is none that matches */
	uint64_t elf_vaddr;
	struct extent extent;
	int64_t total;
};

struct block {
	struct object *object;
	struct extent extent;
	uint32_t mapping, first_place;
	int64_t total;
	struct listing listing;
	uint32_t first_location; /* in `names`: its instructions', and then their targets' */
};

struct disassembly {
	struct annotation *annotation;
	struct binaries binaries;
	struct intmap site_numbers; /* by location */
	VEC(struct site) sites;
	VEC(struct block) blocks;
	struct profile *names; /* what the symbolizer says of every instruction */
};

static void disassembly_deinit(struct disassembly *all)
{
	vec_for_each(block, &all->blocks)
		listing_deinit(&block->listing);
	vec_free(&all->blocks);
	vec_free(&all->sites);
	intmap_deinit(&all->site_numbers);
	binaries_deinit(&all->binaries);
	profile_free(all->names);
}

static uint32_t find_site(void *context, uint32_t location, const struct line *line)
{
	struct disassembly *all = context;
	uint32_t number = intmap_number(&all->site_numbers, location);

	(void)line;
	vec_slot(&all->sites, number - 1)->location = location;
	return number;
}

static void find_binaries(struct disassembly *all, const struct binary_sources *sources)
{
	WITH_CALLER_RIGHTS;
	const struct profile *profile = all->annotation->profile;
	AUTO_FREE bool *is_wanted = xcalloc(profile->mappings.count + 1, sizeof(*is_wanted));

	vec_for_each(site, &all->sites)
		is_wanted[profile_location(profile, site->location)->mapping] = true;
	binaries_find_some(&all->binaries, profile, sources, is_wanted);
	for (uint32_t id = 1; id <= profile->mappings.count; id++)
		if (binaries_is_first(&all->binaries, id))
			debug_files_find(binaries_get(&all->binaries, id));
	binaries_complete(&all->binaries, profile, sources);
	vec_for_each(site, &all->sites) {
		const struct location *location = profile_location(profile, site->location);
		struct object *object = binaries_get(&all->binaries, location->mapping);

		if (object && object->has_code &&
		    binaries_elf_address(profile, location, object, &site->elf_vaddr))
			site->object = object;
	}
}

static void find_extents(struct disassembly *all, struct object *object)
{
	struct unwind_info *info = unwind_cache_get(all->binaries.unwind, object);
	AUTO_VEC vec_u64 addresses = { 0 };
	size_t next = 0;

	vec_for_each(site, &all->sites)
		if (site->object == object)
			vec_push(&addresses, site->elf_vaddr);
	AUTO_FREE struct extent *extents = extents_find(object, info, &addresses);

	vec_for_each(site, &all->sites)
		if (site->object == object)
			site->extent = extents[next++];
}

static int heaviest_first(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return ORDER(b->total, a->total) ?: ORDER(a->extent.start, b->extent.start);
}

static void find_blocks(struct disassembly *all)
{
	const struct profile *profile = all->annotation->profile;
	SCOPED(pool_deinit) struct pool keys = { 0 };

	for (uint32_t id = 1; id <= profile->mappings.count; id++)
		if (binaries_is_first(&all->binaries, id))
			find_extents(all, binaries_get(&all->binaries, id));
	vec_for_each(site, &all->sites) {
		if (!site->extent.end || site->extent.end - site->extent.start > MAX_BLOCK_SIZE)
			continue;
		uint64_t key[] = { site->object->identity, site->extent.start };
		struct block *block =
			vec_slot(&all->blocks, pool_intern(&keys, key, sizeof(key)) - 1);

		*block = (struct block){ site->object, site->extent,
					 profile_location(profile, site->location)->mapping,
					 .total = value_sum(block->total, site->total) };
	}
	vec_sort(&all->blocks, heaviest_first);
	if (all->blocks.count <= MAX_BLOCKS)
		return;
	vec_push(&all->annotation->notes,
		 xasprintf("It is also inlined in %zu functions that have fewer of its samples.",
			   all->blocks.count - MAX_BLOCKS));
	all->blocks.count = MAX_BLOCKS;
}

static char *explain_absence(const struct profile *profile, const struct site *site)
{
	const struct location *location = profile_location(profile, site->location);
	const char *path = location_mapping_name(profile, location);

	if (location->kind == FRAME_KERNEL)
		return xstrdup("the kernel's code is not disassembled");
	if (location->kind == FRAME_INTERPRETED || location->kind == FRAME_JIT)
		return xstrdup("interpreted and generated code is in no binary");
	if (!location->mapping || !mapping_has_object(profile, location->mapping))
		return xstrdup("the profile does not tell its binary and addresses");
	if (site->object)
		return xasprintf("%s does not tell where the function starts, or it is over 1 MB",
				 path);
	const char *id = mapping_cache_key(profile, location->mapping).build_id;

	return xasprintf("%s is missing, unreadable, or not the file that ran (%s%s). Add "
			 "--binary-cache DIR, from `ctprof archive`, or --debuginfod",
			 path, *id ? "build id " : "it had no build id", id);
}

/* The heaviest site whose code cannot be shown. */
static const struct site *find_absent(const struct disassembly *all)
{
	const struct site *absent = NULL;

	vec_for_each(site, &all->sites)
		if ((!site->extent.end || site->extent.end - site->extent.start > MAX_BLOCK_SIZE) &&
		    (!absent || site->total > absent->total))
			absent = site;
	return absent;
}

static int decode(struct block *block, struct error *err)
{
	size_t size = block->extent.end - block->extent.start;
	AUTO_FREE uint8_t *code = xmalloc(size);

	size = object_read(block->object, block->extent.start, code, size);
	if (!size)
		return error_set(err, -EIO, "cannot read the code of %s", block->object->path);
	return objdump_decode(block->object->machine, block->extent.start,
			      (struct bytes){ code, size }, &block->listing, err);
}

static void ask_name(struct disassembly *all, struct symbol_job *job, uint64_t elf_vaddr)
{
	struct unwind_info *info = unwind_cache_get(all->binaries.unwind, job->object);
	uint32_t location = profile_add_location(all->names, (struct location){ .mapping = 1 });

	if (elf_vaddr)
		vec_push(&job->sites, (struct symbol_site){ { elf_vaddr, unwind_info_function_start(
										 info, elf_vaddr) },
							    .location = location });
}

static void name_instructions(struct disassembly *all)
{
	SCOPED(symbol_jobs_deinit) symbol_jobs jobs = { 0 };
	SCOPED(intmap_deinit) struct intmap job_numbers = { 0 };

	all->names = profile_new();
	profile_add_mapping(all->names, (struct mapping){ 0 });
	vec_for_each(block, &all->blocks) {
		struct symbol_job *job =
			vec_slot(&jobs, intmap_number(&job_numbers, block->object->id) - 1);

		job->object = block->object;
		block->first_location = all->names->locations.count + 1;
		vec_for_each(decoded, &block->listing.instructions) {
			bool leaves = decoded->target <= block->extent.start ||
				      decoded->target >= block->extent.end;

			ask_name(all, job, decoded->elf_vaddr);
			ask_name(all, job, leaves ? decoded->target : 0);
		}
	}
	symbolize(all->names, jobs.items, jobs.count, &(struct symbolize_options){ 0 });
}

/* A caller's address is within its call instruction. */
static uint32_t find_instruction(void *context, uint32_t location, const struct line *line)
{
	struct disassembly *all = context;
	const struct site *site = vec_slot(&all->sites, find_site(all, location, line) - 1);

	vec_for_each(block, &all->blocks) {
		if (!site->extent.end || site->object->identity != block->object->identity ||
		    site->extent.start != block->extent.start)
			continue;
		size_t rank = vec_rank(&block->listing.instructions, elf_vaddr, site->elf_vaddr);

		return rank ? block->first_place + rank - 1 : 0;
	}
	return 0;
}

static const char *outer_name(struct disassembly *all, uint32_t location)
{
	uint32_t name = location_name(all->names, profile_location(all->names, location), 0);

	return name ? annotation_keep(all->annotation, profile_text(all->names, name)) : NULL;
}

/* Returns whether the function is among those at the instruction. */
static bool describe(struct disassembly *all, const struct block *block, size_t index,
		     struct instruction *instruction)
{
	struct annotation *annotation = all->annotation;
	const struct decoded *decoded = &block->listing.instructions.items[index];
	uint32_t id = block->first_location + 2 * index;
	const struct location *location = profile_location(all->names, id);

	instruction->elf_vaddr = decoded->elf_vaddr;
	instruction->text = annotation_keep(annotation, decoded->text);
	instruction->target = outer_name(all, id + 1);
	for (size_t i = 0; i < location->line_count; i++) {
		const struct line *line = profile_line(all->names, location, i);
		const struct function *function = profile_function(all->names, line->function);
		const char *file = profile_text(all->names, function->file);

		if (strcmp(profile_text(all->names, function->name), annotation->function) != 0)
			continue;
		instruction->file = annotation_file(annotation, file, block->mapping);
		instruction->line = line->line;
		if (i)
			instruction->inlined = annotation_keep(
				annotation, location_leaf_name(all->names, location));
		return true;
	}
	instruction->file = annotation_file(annotation, "", block->mapping);
	return false;
}

static bool is_near_samples(const weight_list *weights, const struct block *block, size_t index)
{
	size_t end = MIN(index + CONTEXT_INSTRUCTIONS + 1, block->listing.instructions.count);

	for (size_t i = index - MIN(index, CONTEXT_INSTRUCTIONS); i < end; i++)
		if (weights->items[block->first_place + i].total)
			return true;
	return false;
}

static void add_block(struct disassembly *all, const struct block *block,
		      const weight_list *weights)
{
	struct code_block shown = { outer_name(all, block->first_location) ?: "",
				    .object =
					    annotation_keep(all->annotation, block->object->path) };
	size_t count = block->listing.instructions.count, own = 0;
	AUTO_FREE struct instruction *instructions = xcalloc(count, sizeof(*instructions));
	AUTO_FREE bool *is_own = xcalloc(count, sizeof(*is_own));
	bool follows_gap = false;

	for (size_t i = 0; i < count; i++) {
		is_own[i] = describe(all, block, i, &instructions[i]);
		own += is_own[i];
	}
	/* None is, if the debug file that named the profile is not here. */
	for (size_t i = 0; i < count; i++) {
		struct instruction *instruction = &instructions[i];
		bool is_shown = (is_own[i] || !own) && ((own ?: count) <= MAX_WHOLE_BLOCK ||
							is_near_samples(weights, block, i));

		instruction->weight = weights->items[block->first_place + i];
		instruction->follows_gap = follows_gap && shown.instructions.count;
		follows_gap = !is_shown && !instruction->weight.total;
		if (!follows_gap)
			vec_push(&shown.instructions, *instruction);
	}
	vec_push(&all->annotation->blocks, shown);
}

int annotation_add_instructions(struct annotation *annotation, const struct binary_sources *sources,
				struct error *err)
{
	SCOPED(disassembly_deinit) struct disassembly all = { .annotation = annotation };
	AUTO_VEC weight_list by_site = { 0 }, by_instruction = { 0 };
	uint32_t places = 1;
	int rc = annotation_weigh(annotation, find_site, &all, &by_site, err);

	if (rc < 0 || !all.sites.count)
		return rc;
	vec_for_each(site, &all.sites)
		site->total = vec_slot(&by_site, site - all.sites.items + 1)->total;
	find_binaries(&all, sources);
	find_blocks(&all);
	const struct site *absent = find_absent(&all);
	AUTO_FREE char *reason = absent ? explain_absence(annotation->profile, absent) : NULL;

	if (!all.blocks.count)
		return error_set(err, -ENOENT, "%.200s has no instructions to show: %s",
				 annotation->function, reason);
	if (reason)
		vec_push(&annotation->notes, xasprintf("Some are left out: %s.", reason));
	vec_for_each(block, &all.blocks) {
		rc = rc ?: decode(block, err);
		block->first_place = places;
		places += block->listing.instructions.count;
	}
	rc = rc ?: annotation_weigh(annotation, find_instruction, &all, &by_instruction, err);
	if (rc < 0)
		return rc;
	vec_extend_to(&by_instruction, places);
	name_instructions(&all);
	vec_for_each(block, &all.blocks)
		add_block(&all, block, &by_instruction);
	return 0;
}
