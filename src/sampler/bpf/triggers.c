#include "sampler/bpf/triggers.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "os/cpus.h"
#include "sampler/perf_open.h"

/* A CPU's first rest comes after both this long and this many ticks without a target. */
#define PATIENCE_NS (50 * NS_PER_MS)
#define LEAST_PATIENCE 16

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

static volatile struct ticks *ticks_of(const struct triggers *triggers, uint32_t index,
				       uint32_t cpu)
{
	return &triggers->ticks[cpu * MAX_STREAMS + index];
}

/* For an event that is off. That time is no loss, and any rest is over. */
static void restart_ticks(volatile struct ticks *ticks)
{
	ticks->due_ns = ticks->is_throttled_target = ticks->skipper_id = 0;
	ticks->rest.vain_ticks = 0;
	ticks->rest.state = REST_NONE;
}

static struct perf_event_attr attr_for(struct trigger trigger)
{
	struct perf_event_attr attr = counter_attr(trigger.counter, trigger.hz);

	/* The program thins these out, and must see an idle CPU's ticks to count the skipped. */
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
	uint64_t weight = counter_is_clock(counter) ? NS_PER_S / trigger.hz : 0;
	LIBBPF_OPTS(bpf_perf_event_opts, how,
		    .bpf_cookie = index | (counter_fires_each_time(counter) ? COOKIE_THIN_OUT : 0) |
				  weight << COOKIE_WEIGHT_SHIFT);
	struct perf_event_attr attr = attr_for(trigger);
	AUTO_CLOSE int fd = perf_event_open(&attr, ALL_TASKS, (int)cpu);
	int rc = fd < 0 ? -errno : 0;

	if (rc < 0)
		return rc == -ENODEV && !cpu_is_online(cpu)
			       ? 0
			       : counter_explain(counter, cpu, rc, err);
	volatile struct ticks *ticks = ticks_of(triggers, index, cpu);
	uint32_t patience = trigger.hz * PATIENCE_NS / NS_PER_S;

	restart_ticks(ticks);
	if (triggers->may_rest && index == CLOCK_TRIGGER)
		ticks->rest.patience = patience > LEAST_PATIENCE ? patience : LEAST_PATIENCE;
	ticks->period_ns = counter_fires_each_time(counter) ? 0 : NS_PER_S / trigger.hz;
	ticks->tick_ns = counter_tick_ns();
	ticks->has_timer = counter_is_clock(counter);
	ticks->event = 0;
	struct bpf_link *link = bpf_program__attach_perf_event_opts(triggers->program, fd, &how);

	if (!link)
		return error_from_errno(err, "cannot attach to %s on CPU %u", counter->name, cpu);
	/* Attaching has enabled it. The program takes no samples until `is_sampling` is set. */
	if (!triggers->are_enabled)
		ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	vec_push(&triggers->attachments, (struct attachment){ index, cpu, take_fd(&fd), link });
	return 0;
}

static void start(struct triggers *triggers, struct attachment *attachment)
{
	restart_ticks(ticks_of(triggers, attachment->trigger, attachment->cpu));
	ioctl(attachment->fd, PERF_EVENT_IOC_ENABLE, 0);
}

/* Less than a period is no loss: the clock's phase is arbitrary anyway. */
static void count_unseen(struct triggers *triggers, const volatile struct ticks *ticks)
{
	uint64_t unseen_ns = ticks->rest.unseen_ns, since_ns = ticks->rest.unseen_since_ns;

	unseen_ns += since_ns ? clock_now_ns() - since_ns : 0;
	triggers->lost_to_rests += unseen_ns / ticks->period_ns;
}

static void follow_rest(struct triggers *triggers, struct attachment *attachment)
{
	volatile struct ticks *ticks = ticks_of(triggers, attachment->trigger, attachment->cpu);

	if (ticks->rest.state == REST_ENDING) {
		count_unseen(triggers, ticks);
		start(triggers, attachment);
	} else if (ticks->rest.state == REST_ALLOWED &&
		   __sync_bool_compare_and_swap(&ticks->rest.state, REST_ALLOWED, REST_TAKEN)) {
		ioctl(attachment->fd, PERF_EVENT_IOC_DISABLE, 0);
	}
}

void triggers_follow_rests(struct triggers *triggers)
{
	if (!triggers->may_rest || !triggers->are_enabled)
		return;
	vec_for_each(attachment, &triggers->attachments)
		follow_rest(triggers, attachment);
}

void triggers_enable(struct triggers *triggers, bool enabled)
{
	triggers_follow_rests(triggers);
	triggers->are_enabled = enabled;
	vec_for_each(attachment, &triggers->attachments) {
		if (enabled)
			start(triggers, attachment);
		else
			ioctl(attachment->fd, PERF_EVENT_IOC_DISABLE, 0);
	}
}

void triggers_set_period(struct triggers *triggers, uint32_t index, uint64_t period_ns)
{
	vec_for_each(attachment, &triggers->attachments) {
		volatile struct ticks *ticks = ticks_of(triggers, index, attachment->cpu);

		/* The call would wake a CPU whose clock rests. */
		if (attachment->trigger == index && ticks->rest.state != REST_TAKEN &&
		    ioctl(attachment->fd, PERF_EVENT_IOC_PERIOD, &period_ns) == 0)
			ticks->period_ns = period_ns;
	}
}

void triggers_add_losses(const struct triggers *triggers, uint32_t index,
			 struct sampler_losses *sum)
{
	uint64_t throttled_parts = 0;

	for (uint32_t cpu = 0; cpu < triggers->cpu_count; cpu++) {
		const volatile struct ticks *ticks = ticks_of(triggers, index, cpu);

		throttled_parts += ticks->throttled_parts;
		sum->samples[LOSS_BPF_BUSY] += ticks->skipped;
	}
	sum->samples[LOSS_CLOCK_AT_REST] += index == CLOCK_TRIGGER ? triggers->lost_to_rests : 0;
	sum->samples[LOSS_THROTTLED] += throttled_parts / PARTS_PER_SAMPLE;
}
