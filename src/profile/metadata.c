#include "profile/metadata.h"

#include <stdarg.h>

#include "profile/comment_codec.h"

/* Comments may quote what a file or a target says, so they are cut. */
#define MAX_COMMENT_SIZE 1024

static struct fact other;

void metadata_deinit(struct profile *profile)
{
	intmap_for_each(slot, &profile->facts)
		if (intmap_slot_pointer(slot) != &other)
			fact_free(intmap_slot_pointer(slot));
	intmap_deinit(&profile->facts);
	vec_free(&profile->comments);
}

void profile_take_comment(struct profile *profile, uint32_t string)
{
	if (!profile_fact(profile, string))
		intmap_put_pointer(&profile->facts, string,
				   fact_decode(profile_text(profile, string)) ?: &other);
	vec_push(&profile->comments, string);
}

void profile_add_comment(struct profile *profile, const char *format, ...)
{
	char text[MAX_COMMENT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	profile_take_comment(profile, profile_string(profile, text));
}

/* By way of the comment, so that it is rounded and cut here just as it will be in a file. */
void metadata_add(struct profile *profile, const struct fact *fact)
{
	AUTO_FREE char *comment = fact_encode(fact);

	profile_add_comment(profile, "%s", comment);
}

const struct fact *profile_fact(const struct profile *profile, uint32_t comment)
{
	return intmap_get_pointer(&profile->facts, comment);
}

const struct fact *profile_find_fact(const struct profile *profile, enum fact_kind kind)
{
	vec_for_each(comment, &profile->comments)
		if (profile_fact(profile, *comment)->kind == kind)
			return profile_fact(profile, *comment);
	return NULL;
}

char *device_place(const char *rank, const char *host)
{
	return xasprintf("%s%.256s%s%.256s", *rank ? " of rank " : "", rank, *host ? " on " : "",
			 host);
}

static const char *model_at(const struct profile *profile, const char *name, const char *rank,
			    const char *host)
{
	AUTO_FREE char *place = device_place(rank, host);
	const char *model = NULL;

	vec_for_each(comment, &profile->comments) {
		const struct fact *fact = profile_fact(profile, *comment);

		if (fact->kind == FACT_DEVICE && !strcmp(fact->name, name) &&
		    !strcmp(fact->device.place, place))
			model = model && strcmp(model, fact->detail) != 0 ? "various"
									  : fact->detail;
	}
	return model;
}

const char *profile_device_model(const struct profile *profile, const char *name, const char *rank,
				 const char *host)
{
	const char *model =
		model_at(profile, name, rank, host) ?: model_at(profile, name, rank, "");

	model = model ?: model_at(profile, name, "", host);
	return model ?: model_at(profile, name, "", "");
}

static void add_up(struct fact *sum, const struct fact *fact)
{
	*sum = (struct fact){ fact->kind, fact->name, .count = value_sum(sum->count, fact->count),
			      .total = value_sum(sum->total, fact->total) };
}

static struct fact sum_of(const struct profile *profile, enum fact_kind kind)
{
	struct fact sum = { .kind = kind };

	vec_for_each(comment, &profile->comments)
		if (profile_fact(profile, *comment)->kind == kind)
			add_up(&sum, profile_fact(profile, *comment));
	return sum;
}

int64_t profile_lost_samples(const struct profile *profile)
{
	return sum_of(profile, FACT_LOST).count;
}

int64_t profile_lost_operations(const struct profile *profile)
{
	return sum_of(profile, FACT_GPU_LOST).count;
}

struct unsampled profile_unsampled(const struct profile *profile)
{
	struct fact sum = sum_of(profile, FACT_UNSAMPLED);

	return (struct unsampled){ sum.count, sum.total };
}

void profile_drop_facts(struct profile *profile, enum fact_kind kind)
{
	vec_keep(comment, &profile->comments, profile_fact(profile, *comment)->kind != kind);
}

static void add_sums(struct profile *profile, const vec_u32 *comments, enum fact_sum place)
{
	SCOPED(pool_deinit) struct pool keys = { 0 };
	AUTO_VEC VEC(struct fact) sums = { 0 };
	size_t before = profile->comments.count;

	vec_for_each(comment, comments) {
		const struct fact *fact = profile_fact(profile, *comment);

		if (fact_forms[fact->kind].sum != place)
			continue;
		AUTO_FREE char *key = xasprintf("%u %s", fact->kind, fact->name ?: "");

		add_up(vec_slot(&sums, pool_intern_text(&keys, key) - 1), fact);
	}
	vec_for_each(sum, &sums)
		if (sum->count || sum->total)
			metadata_add(profile, sum);
	/* That nothing was lost is worth keeping, though not in pprof's header. */
	if (sums.count && profile->comments.count == before &&
	    fact_forms[sums.items->kind].hiding == HIDDEN_IF_NONE)
		profile_add_fact(profile, sums.items->kind, .is_hidden = true);
}

void profile_settle_facts(struct profile *profile)
{
	AUTO_VEC vec_u32 earlier = profile->comments;
	SCOPED(intmap_deinit) struct intmap seen = { 0 };

	profile->comments = (vec_u32){ 0 };
	vec_for_each(comment, &earlier)
		if (!fact_forms[profile_fact(profile, *comment)->kind].sum &&
		    intmap_number(&seen, *comment) > profile->comments.count)
			vec_push(&profile->comments, *comment);
	for (enum fact_sum place = SUM_NONE + 1; place < SUM_COUNT; place++)
		add_sums(profile, &earlier, place);
}
