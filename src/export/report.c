#include "export/report.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/lock.h"

#define QUIET_NS (600 * NS_PER_S)

const char *push_drop_name(enum push_drop reason)
{
	static const char *const names[] = {
		[PUSH_DROP_REFUSED] = "refused",
		[PUSH_DROP_TOO_OLD] = "too old",
		[PUSH_DROP_SPOOL_FULL] = "spool full",
		[PUSH_DROP_DAMAGED] = "damaged",
	};

	return names[reason];
}

void push_report_add_at(struct push_report *report, uint64_t *count, int64_t amount)
{
	WITH_LOCK(&report->lock);

	*count += amount;
}

struct push_counts push_report_counts(struct push_report *report)
{
	WITH_LOCK(&report->lock);

	return report->counts;
}

static __attribute__((format(printf, 2, 0))) void tell(struct push_report *report,
						       const char *format, va_list arguments)
{
	char text[2048];

	vsnprintf(text, sizeof(text), format, arguments);
	if (report->listener)
		report->listener(report->context, text);
}

void push_report_say(struct push_report *report, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	tell(report, format, arguments);
	va_end(arguments);
}

void push_report_trouble(struct push_report *report, enum push_trouble kind, const char *format,
			 ...)
{
	__auto_type trouble = &report->troubles[kind];
	va_list arguments;

	pthread_mutex_lock(&report->lock);
	uint64_t now_ns = clock_now_ns();
	bool is_new = !trouble->is_on;

	if (is_new)
		trouble->recurs = trouble->last_ns && now_ns - trouble->last_ns < QUIET_NS;
	trouble->is_on = true;
	trouble->last_ns = now_ns;
	pthread_mutex_unlock(&report->lock);
	if (!is_new)
		return;
	va_start(arguments, format);
	tell(report, format, arguments);
	va_end(arguments);
}

bool push_report_well(struct push_report *report, enum push_trouble kind)
{
	__auto_type trouble = &report->troubles[kind];
	WITH_LOCK(&report->lock);
	bool ends = trouble->is_on &&
		    (!trouble->recurs || clock_now_ns() - trouble->last_ns >= QUIET_NS);

	if (ends)
		trouble->is_on = false;
	return ends;
}
