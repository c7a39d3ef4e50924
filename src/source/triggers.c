#include "source/triggers.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "source/cpus.h"
#include "source/perf_open.h"

void triggers_detach(struct triggers *triggers, uint32_t index, uint32_t cpu)
{
	size_t kept = 0;

	vec_for_each(attachment, &triggers->attachments) {
		if ((index == ANY_TRIGGER || attachment->trigger == index) &&
		    (cpu == ANY_CPU || attachment->cpu == cpu))
			bpf_link__destroy(attachment->link);
		else
			triggers->attachments.items[kept++] = *attachment;
	}
	triggers->attachments.count = kept;
}

void triggers_deinit(struct triggers *triggers)
{
	triggers_detach(triggers, ANY_TRIGGER, ANY_CPU);
	vec_free(&triggers->attachments);
}

/* Time in which an event was off is no loss. */
static volatile struct firings *restart_firings(struct triggers *triggers, uint32_t index,
						uint32_t cpu)
{
	volatile struct firings *firings = &triggers->firings[cpu * MAX_EVENTS + index];

	firings->due_ns = firings->is_throttled_target = firings->skipper_id = 0;
	return firings;
}

static struct perf_event_attr attr_for(struct trigger trigger)
{
	struct perf_event_attr attr = counter_attr(trigger.counter, trigger.hz);

	/* The program thins these out, and must see an idle CPU's firings to count the skipped. */
	if (counter_fires_each_time(trigger.counter)) {
		attr.freq = 0;
		attr.sample_period = 1;
	}
	attr.exclude_idle = 0;
	return attr;
}

int triggers_attach(struct triggers *triggers, uint32_t index, struct trigger trigger, uint32_t cpu,
		    struct error *err)
{
	const struct counter *counter = trigger.counter;
	LIBBPF_OPTS(bpf_perf_event_opts, how,
		    .bpf_cookie = index | (counter_fires_each_time(counter) ? COOKIE_THIN_OUT : 0));
	struct perf_event_attr attr = attr_for(trigger);
	AUTO_CLOSE int fd = perf_event_open(&attr, ALL_TASKS, (int)cpu);
	int rc = fd < 0 ? -errno : 0;

	if (rc < 0)
		return rc == -ENODEV && !cpu_is_online(cpu)
			       ? 0
			       : counter_explain(counter, cpu, rc, err);
	volatile struct firings *firings = restart_firings(triggers, index, cpu);

	firings->period_ns = counter_fires_each_time(counter) ? 0 : NS_PER_S / trigger.hz;
	firings->tick_ns = counter_tick_ns();
	firings->has_timer = counter_is_clock(counter);
	firings->event = 0;
	struct bpf_link *link = bpf_program__attach_perf_event_opts(triggers->program, fd, &how);

	if (!link)
		return error_from_errno(err, "cannot attach to %s on CPU %u", counter->name, cpu);
	/* Attaching has enabled it. The program takes no samples until `is_sampling` is set. */
	if (!triggers->are_enabled)
		ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	vec_push(&triggers->attachments, (struct attachment){ index, cpu, take_fd(&fd), link });
	return 0;
}

void triggers_enable(struct triggers *triggers, bool enabled)
{
	triggers->are_enabled = enabled;
	vec_for_each(attachment, &triggers->attachments) {
		if (enabled)
			restart_firings(triggers, attachment->trigger, attachment->cpu);
		ioctl(attachment->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	}
}

void triggers_add_losses(const struct triggers *triggers, uint32_t index,
			 struct sampler_losses *sum)
{
	uint64_t throttled_parts = 0;

	for (uint32_t cpu = 0; cpu < triggers->cpu_count; cpu++) {
		const volatile struct firings *firings =
			&triggers->firings[cpu * MAX_EVENTS + index];

		throttled_parts += firings->throttled_parts;
		sum->samples[LOSS_BPF_BUSY] += firings->skipped;
	}
	sum->samples[LOSS_THROTTLED] += throttled_parts / PARTS_PER_SAMPLE;
}
