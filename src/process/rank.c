#include "process/rank.h"

#include "base/parse.h"
#include "base/text.h"
#include "os/guarded.h"

#define MAX_ENVIRONMENT_SIZE (8 << 20)

/* Launchers nest, as torchrun does in srun, and the inner one's is the rank that the job knows. */
static const char *const variables[] = { "RANK=", "OMPI_COMM_WORLD_RANK=", "PMIX_RANK=",
					 "PMI_RANK=", "SLURM_PROCID=" };

int32_t rank_in_environment(struct bytes environment)
{
	struct cursor c = cursor_at(environment, 0);
	size_t best = ARRAY_SIZE(variables);
	int32_t rank = NO_RANK;
	uint64_t number;

	while (cursor_left(&c)) {
		const char *entry = cursor_text(&c);

		for (size_t i = 0; i < best; i++) {
			if (text_starts_with(entry, variables[i]) &&
			    parse_number(entry + strlen(variables[i]), 0, INT32_MAX, &number)) {
				rank = (int32_t)number;
				best = i;
			}
		}
	}
	return rank;
}

static char *read_environment(uint32_t pid, uint32_t tid, size_t *size)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/environ", tid);
	AUTO_FREE char *text = guarded_read(pid, path, MAX_ENVIRONMENT_SIZE, size);

	return *size ? TAKE(text) : NULL;
}

int32_t rank_of_process(uint32_t pid, uint32_t tid)
{
	size_t size = 0;
	AUTO_FREE char *text =
		read_environment(pid, pid, &size) ?: read_environment(pid, tid, &size);

	if (!text)
		return NO_RANK;
	int32_t rank = rank_in_environment((struct bytes){ (const uint8_t *)text, size });

	explicit_bzero(text, size);
	return rank;
}
