#include "profile/location_index.h"

void location_index_deinit(struct location_index *index)
{
	pool_deinit(&index->keys);
	vec_free(&index->ids);
	vec_free(&index->scratch);
}

uint32_t location_index_intern(struct location_index *index, struct profile *profile,
			       struct location location, const struct line *lines, size_t count)
{
	vec_u64 *key = &index->scratch;

	key->count = 0;
	vec_push(key, location.address);
	vec_push(key, (uint64_t)location.mapping << 32 | location.kind << 1 | location.is_folded);
	for (size_t i = 0; i < count; i++) {
		vec_push(key, lines[i].function);
		vec_push(key, lines[i].line);
		vec_push(key, lines[i].column);
	}
	uint32_t key_id = pool_intern(&index->keys, key->items, key->count * sizeof(*key->items));
	uint32_t *id = vec_slot(&index->ids, key_id);

	if (!*id) {
		*id = profile_add_location(profile, location);
		profile_set_lines(profile, *id, lines, count);
	}
	return *id;
}
