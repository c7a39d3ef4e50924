#include "profile/sample_kind.h"

#include "profile/measure.h"

const struct sample_kind sample_kinds[] = {
	[KIND_CPU] = { "cpu-clock", "samples", "cpu", "nanoseconds", SAMPLE_FLOW },
	[KIND_OFF_CPU] = { OFF_CPU_TYPE, OFF_CPU_TYPE "_samples", OFF_CPU_TYPE, "nanoseconds",
			   SAMPLE_SPAN },
	{ "inuse", "inuse_objects", "inuse_space", "bytes", SAMPLE_LEVEL },
	{ "goroutine", "goroutines", "goroutine", "count", SAMPLE_LEVEL },
	{ "goroutineleak", "goroutineleak", "goroutineleak", "count", SAMPLE_LEVEL },
	{ 0 },
};

struct sample_kind sample_kind_of_event(const char *name)
{
	if (!strcmp(name, sample_kinds[KIND_CPU].name))
		return sample_kinds[KIND_CPU];
	return (struct sample_kind){ name, NULL, name, "count", SAMPLE_FLOW };
}

enum sample_nature sample_type_nature(const char *type)
{
	for (const struct sample_kind *kind = sample_kinds; kind->name; kind++)
		if (!strcmp(type, kind->count_type) || !strcmp(type, kind->amount_type))
			return kind->nature;
	return SAMPLE_FLOW;
}

void profile_add_kind(struct profile *profile, const struct sample_kind *kind)
{
	AUTO_FREE char *usual = xasprintf("%s_samples", kind->name);

	profile_add_sample_type(profile, kind->count_type ?: usual, "count");
	profile_add_sample_type(profile, kind->amount_type, kind->unit);
}
