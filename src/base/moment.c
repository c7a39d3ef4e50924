#include "base/moment.h"

#include "base/clock.h"
#include "base/parse.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define LAST_SECOND (PARSE_FIXED_LIMIT / (int64_t)NS_PER_S)
#define MAX_EPOCH_DIGITS 12 /* with more it is in milliseconds */

struct reading {
	struct tm fields;
	int64_t fraction_ns;
	bool has_date, has_zone;
	long zone_s; /* east of UTC */
};

int64_t moment_now(void)
{
	return (int64_t)clock_read_ns(CLOCK_REALTIME);
}

/* Returns what follows the first layout that fits, or NULL. */
static const char *read_layout(const char *text, const char *const *layouts, struct tm *fields)
{
	for (; *layouts; layouts++) {
		struct tm tried = { 0 };
		const char *rest = strptime(text, *layouts, &tried);

		if (rest) {
			*fields = tried;
			return rest;
		}
	}
	return NULL;
}

static bool read_zone(const char *text, struct reading *reading)
{
	struct tm zone = { 0 };

	reading->has_zone = *text;
	if (!*text || !strcasecmp(text + strspn(text, " "), "UTC"))
		return true;
	const char *rest = strptime(text, "%z", &zone);

	reading->zone_s = zone.tm_gmtoff;
	return rest && !*rest;
}

static bool is_in_calendar(struct tm fields)
{
	int day = fields.tm_mday;

	timegm(&fields);
	return fields.tm_mday == day;
}

static bool read_calendar(const char *text, struct reading *reading)
{
	static const char *const dated[] = { "%Y-%m-%dT%H:%M:%S",
					     "%Y-%m-%dT%H:%M",
					     "%Y-%m-%d %H:%M:%S",
					     "%Y-%m-%d %H:%M",
					     "%Y%m%dT%H%M%S",
					     "%Y-%m-%d",
					     NULL };
	static const char *const undated[] = { "%H:%M:%S", "%H:%M", NULL };
	const char *rest =
		strspn(text, DIGITS) >= 4 ? read_layout(text, dated, &reading->fields) : NULL;

	reading->has_date = rest;
	rest = rest ?: read_layout(text, undated, &reading->fields);
	if (!rest || (reading->has_date && !is_in_calendar(reading->fields)))
		return false;
	size_t length = *rest == '.' ? 1 + strspn(rest + 1, DIGITS) : 0;

	return (!length || parse_fixed(rest, length, 9, &reading->fraction_ns)) &&
	       read_zone(rest + length, reading);
}

static int64_t time_of(const struct reading *reading, int days_later)
{
	struct tm fields = reading->fields;

	fields.tm_mday += days_later;
	fields.tm_isdst = -1;
	time_t seconds = reading->has_zone ? timegm(&fields) - reading->zone_s : mktime(&fields);

	if (seconds > LAST_SECOND || seconds < 0)
		return seconds < 0 ? 0 : INT64_MAX;
	return seconds * (int64_t)NS_PER_S + reading->fraction_ns;
}

/* The first such time of day from `anchor_ns` on, or the last up to it. */
static int64_t time_near(struct reading *reading, int64_t anchor_ns, bool is_after)
{
	time_t anchor = anchor_ns / (int64_t)NS_PER_S + reading->zone_s;
	struct tm day;

	(reading->has_zone ? gmtime_r : localtime_r)(&anchor, &day);
	reading->fields.tm_year = day.tm_year;
	reading->fields.tm_mon = day.tm_mon;
	reading->fields.tm_mday = day.tm_mday;
	int64_t time_ns = time_of(reading, 0);

	bool fits = is_after ? time_ns >= anchor_ns : time_ns <= anchor_ns;

	return fits ? time_ns : time_of(reading, is_after ? 1 : -1);
}

static bool read_epoch(const char *text, int64_t *time_ns)
{
	size_t digits = strspn(text, DIGITS);

	if (!digits || digits > MAX_EPOCH_DIGITS || parse_has_unit(text))
		return false;
	*time_ns = INT64_MAX;
	return strtoll(text, NULL, 10) >= LAST_SECOND ||
	       parse_fixed(text, strlen(text), 9, time_ns);
}

static bool read_ago(const char *text, int64_t now_ns, int64_t *time_ns)
{
	AUTO_FREE char *copy = xstrdup(text + (*text == '-'));
	uint64_t ago_ns = 0;

	if (text_ends_with(copy, " ago"))
		copy[strlen(copy) - strlen(" ago")] = '\0';
	if (strcmp(text, "now") != 0 && !(parse_has_unit(copy) && parse_duration(copy, &ago_ns)))
		return false;
	*time_ns = now_ns - (int64_t)ago_ns;
	return true;
}

static int read_end(struct clock_range_end end, int64_t now_ns, const int64_t *after_ns,
		    int64_t *time_ns, struct error *err)
{
	struct reading reading = { 0 };

	if (!end.text || read_epoch(end.text + (*end.text == '@'), time_ns) ||
	    read_ago(end.text, now_ns, time_ns))
		return 0;
	if (!read_calendar(end.text, &reading))
		return error_set(
			err, -EINVAL,
			"%s takes a time such as 03:12, 2026-12-25T03:12:00Z, 10m (ago) or "
			"seconds since the epoch, not \"%s\"",
			end.name, end.text);
	*time_ns = reading.has_date ? time_of(&reading, 0)
				    : time_near(&reading, after_ns ? *after_ns : now_ns, after_ns);
	return 0;
}

int clock_range_parse(struct clock_range_end since, struct clock_range_end until, int64_t now_ns,
		      struct clock_range *range, struct error *err)
{
	*range = (struct clock_range){ INT64_MIN, INT64_MAX };
	int rc = read_end(since, now_ns, NULL, &range->since_ns, err);

	rc = rc
		     ?: read_end(until, now_ns, since.text ? &range->since_ns : NULL,
				 &range->until_ns, err);
	if (rc == 0 && since.text && until.text && range->until_ns < range->since_ns)
		return error_set(err, -EINVAL, "%s %s is before %s %s", until.name, until.text,
				 since.name, since.text);
	/* Whoever names one moment twice wants that second. */
	if (range->until_ns == range->since_ns && range->until_ns < INT64_MAX - (int64_t)NS_PER_S)
		range->until_ns += NS_PER_S;
	return rc;
}

char *moment_format(int64_t time_ns)
{
	time_t seconds = time_ns / (int64_t)NS_PER_S;
	char text[64] = "";
	struct tm fields;

	if (localtime_r(&seconds, &fields))
		strftime(text, sizeof(text), "%Y-%m-%d %H:%M:%S %Z", &fields);
	return xstrdup(text);
}
