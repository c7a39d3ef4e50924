#include "source/triggers.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/ioctl.h>

#define ANY UINT32_MAX

static void detach(struct triggers *triggers, uint32_t index, uint32_t cpu)
{
	size_t kept = 0;

	vec_for_each(attachment, &triggers->attachments) {
		if ((index == ANY || attachment->trigger == index) &&
		    (cpu == ANY || attachment->cpu == cpu))
			bpf_link__destroy(attachment->link);
		else
			triggers->attachments.items[kept++] = *attachment;
	}
	triggers->attachments.count = kept;
}

void triggers_deinit(struct triggers *triggers)
{
	detach(triggers, ANY, ANY);
	vec_free(&triggers->attachments);
	vec_free(&triggers->cpus);
}

static int attach(struct triggers *triggers, uint32_t index, uint32_t cpu, struct error *err)
{
	const struct counter *counter = triggers->list[index].counter;
	LIBBPF_OPTS(bpf_perf_event_opts, how,
		    .bpf_cookie = index | (counter_fires_each_time(counter) ? COOKIE_THIN_OUT : 0));
	AUTO_CLOSE int fd = counter_open(counter, triggers->list[index].hz, cpu, err);

	if (fd < 0)
		return fd == -ENODEV && !cpu_is_online(cpu) ? 0 : fd;
	struct bpf_link *link = bpf_program__attach_perf_event_opts(triggers->program, fd, &how);

	if (!link)
		return error_from_errno(err, "cannot attach to %s on CPU %u", counter->name, cpu);
	/* Attaching has enabled it. The program takes no samples until `is_sampling` is set. */
	if (!triggers->are_enabled)
		ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	vec_push(&triggers->attachments, (struct attachment){ index, cpu, take_fd(&fd), link });
	return 0;
}

int triggers_add(struct triggers *triggers, uint32_t index, struct trigger trigger,
		 struct error *err)
{
	int rc = 0;

	triggers->list[index] = trigger;
	for (size_t i = 0; rc == 0 && i < triggers->cpus.count; i++)
		rc = attach(triggers, index, triggers->cpus.items[i], err);
	if (rc < 0)
		triggers_remove(triggers, index);
	return rc;
}

void triggers_remove(struct triggers *triggers, uint32_t index)
{
	detach(triggers, index, ANY);
	triggers->list[index].counter = NULL;
}

void triggers_enable(struct triggers *triggers, bool enabled)
{
	triggers->are_enabled = enabled;
	vec_for_each(attachment, &triggers->attachments)
		ioctl(attachment->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int triggers_renew_cpu(struct triggers *triggers, uint32_t cpu, struct error *err)
{
	int rc = 0;

	detach(triggers, ANY, cpu);
	if (!vec_u32_has(&triggers->cpus, cpu))
		vec_push(&triggers->cpus, cpu);
	for (uint32_t index = 0; rc == 0 && index < MAX_EVENTS; index++)
		if (triggers->list[index].counter)
			rc = attach(triggers, index, cpu, err);
	return rc;
}
