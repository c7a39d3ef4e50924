#include "symbol/name_cache.h"

#include <pthread.h>

#include "base/pool.h"
#include "object/stamp.h"

#define GENERATION_BYTES ((size_t)12 << 20)
#define BYTES_PER_ENTRY 48 /* in a pool or a map, beside its contents */

/* The texts are ids in a generation's pool. */
struct kept_frame {
	uint32_t name, system_name, file, line, start_line;
};

struct generation {
	struct pool files, texts, answers;
	VEC(struct intmap) by_file; /* from an address to its answer */
	size_t bytes;
	uint32_t file; /* that is being worked on */
};

/* Entries move to the young generation when used. When that is full, the old one is dropped. */
struct name_cache {
	pthread_mutex_t lock;
	struct generation young, old;
};

struct name_cache *name_cache_new(void)
{
	struct name_cache *cache = xmalloc(sizeof(*cache));

	*cache = (struct name_cache){ .lock = PTHREAD_MUTEX_INITIALIZER };
	return cache;
}

static void generation_deinit(struct generation *generation)
{
	pool_deinit(&generation->files);
	pool_deinit(&generation->texts);
	pool_deinit(&generation->answers);
	vec_for_each(addresses, &generation->by_file)
		intmap_deinit(addresses);
	vec_free(&generation->by_file);
}

void name_cache_free(struct name_cache *cache)
{
	if (!cache)
		return;
	generation_deinit(&cache->young);
	generation_deinit(&cache->old);
	free(cache);
}

static uint32_t keep(struct generation *generation, struct pool *pool, const void *bytes,
		     size_t size)
{
	uint32_t known = pool_count(pool), id = pool_intern(pool, bytes, size);

	generation->bytes += id > known ? size + BYTES_PER_ENTRY : 0;
	return id;
}

void name_cache_begin(struct name_cache *cache, const struct object *object)
{
	struct object_stamp key = object_stamp_of(object);

	pthread_mutex_lock(&cache->lock);
	if (cache->young.bytes >= GENERATION_BYTES) {
		generation_deinit(&cache->old);
		cache->old = cache->young;
		cache->young = (struct generation){ 0 };
	}
	cache->young.file = keep(&cache->young, &cache->young.files, &key, sizeof(key));
	cache->old.file = keep(&cache->old, &cache->old.files, &key, sizeof(key));
}

void name_cache_end(struct name_cache *cache)
{
	pthread_mutex_unlock(&cache->lock);
}

static size_t recall(struct generation *generation, uint64_t elf_vaddr, struct source_frame *frames)
{
	uint32_t id = intmap_get(vec_slot(&generation->by_file, generation->file), elf_vaddr);
	struct pool_entry answer = pool_get(&generation->answers, id);
	const struct kept_frame *kept = answer.bytes;
	const struct pool *texts = &generation->texts;

	for (size_t i = 0; i < answer.size / sizeof(*kept); i++)
		frames[i] = (struct source_frame){ pool_text(texts, kept[i].name),
						   pool_text(texts, kept[i].system_name),
						   pool_text(texts, kept[i].file), kept[i].line,
						   kept[i].start_line };
	return answer.size / sizeof(*kept);
}

size_t name_cache_get(struct name_cache *cache, uint64_t elf_vaddr, struct source_frame *frames)
{
	size_t count = recall(&cache->young, elf_vaddr, frames);

	if (count)
		return count;
	count = recall(&cache->old, elf_vaddr, frames);
	if (count)
		name_cache_put(cache, elf_vaddr, frames, count);
	return count;
}

static uint32_t keep_text(struct generation *generation, const char *text)
{
	return keep(generation, &generation->texts, text, strlen(text));
}

void name_cache_put(struct name_cache *cache, uint64_t elf_vaddr, const struct source_frame *frames,
		    size_t count)
{
	struct generation *young = &cache->young;
	struct kept_frame kept[MAX_INLINE_DEPTH];

	if (young->bytes >= GENERATION_BYTES)
		return;
	for (size_t i = 0; i < count; i++)
		kept[i] = (struct kept_frame){ keep_text(young, frames[i].name),
					       keep_text(young, frames[i].system_name),
					       keep_text(young, frames[i].file), frames[i].line,
					       frames[i].start_line };
	intmap_put(vec_slot(&young->by_file, young->file), elf_vaddr,
		   keep(young, &young->answers, kept, count * sizeof(*kept)));
	young->bytes += BYTES_PER_ENTRY;
}
