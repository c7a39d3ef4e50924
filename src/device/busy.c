#include "device/busy.h"

#include "base/hash.h"
#include "device/sysfs.h"

void busy_meter_deinit(struct busy_meter *meter)
{
	engine_times_deinit(&meter->engines);
	vec_free(&meter->gauges);
	vec_free(&meter->nvml_counted);
	*meter = (struct busy_meter){ 0 };
}

static void poll_clients(struct busy_meter *meter, const struct inventory *inventory,
			 struct device_user *user, uint64_t now_ns)
{
	AUTO_FREE char *task = xasprintf("%s/proc/%u/fdinfo", inventory->root, user->ids.tid);
	/* The time that a client had used before the first poll does not count. */
	uint64_t absent_ns = meter->last_ns ? user->metered_ns ?: meter->last_ns : 0;

	vec_for_each(client, &user->use.clients) {
		AUTO_FREE char *name = xasprintf("%u", client->fd);
		AUTO_FREE char *fdinfo = sysfs_text_guarded(
			hash_text(inventory->devices.items[client->device].key), task, name);
		AUTO_FREE char *address = sysfs_field(fdinfo, "drm-pdev:");

		/* The descriptor may have been closed since, and opened on another device. */
		int device = address ? inventory_find_pci(inventory, pci_parse_address(address))
				     : client->device;

		if (fdinfo && device >= 0)
			engine_times_add(&meter->engines, device, fdinfo, now_ns, absent_ns);
	}
	user->metered_ns = user->use.time_ns;
}

/* NVML's sums start from 0 when its thread does. Only their growth since our first poll counts. */
static void poll_nvml(struct busy_meter *meter, const struct inventory *inventory,
		      struct device_users *users)
{
	nvml_read(users->nvml, &users->nvidia);
	vec_for_each(gpu, &users->nvidia.gpus) {
		int device = inventory_find_pci(inventory, gpu->pci_address);

		if (device < 0)
			continue;
		struct gauge *counted = vec_slot(&meter->nvml_counted, device);

		if (meter->last_ns && gpu->readings > counted->readings) {
			meter->gauges.items[device].percent_sum +=
				gpu->percent_sum - counted->percent_sum;
			meter->gauges.items[device].readings += gpu->readings - counted->readings;
		}
		*counted = (struct gauge){ gpu->percent_sum, gpu->readings };
	}
}

/* ROCm's queues bypass the clients' counts, and amdgpu has this gauge instead. */
static void poll_gauges(struct busy_meter *meter, const struct inventory *inventory,
			const struct device_users *users)
{
	vec_for_each(index, &users->devices) {
		const struct device *device = &inventory->devices.items[*index];
		AUTO_FREE char *text =
			device->folder ? sysfs_text_guarded(hash_text(device->key), device->folder,
							    "gpu_busy_percent")
				       : NULL;
		long percent = text ? strtol(text, NULL, 10) : -1;

		if (percent >= 0 && percent <= 100) {
			meter->gauges.items[*index].percent_sum += (double)percent;
			meter->gauges.items[*index].readings++;
		}
	}
}

void busy_meter_poll(struct busy_meter *meter, const struct inventory *inventory,
		     struct device_users *users, uint64_t now_ns)
{
	vec_extend_to(&meter->gauges, inventory->devices.count);
	intmap_for_each(slot, &users->holders)
		poll_clients(meter, inventory, intmap_slot_pointer(slot), now_ns);
	poll_gauges(meter, inventory, users);
	poll_nvml(meter, inventory, users);
	meter->start_ns = meter->start_ns ?: now_ns;
	meter->last_ns = now_ns;
}

struct busy_meter busy_meter_mark(const struct busy_meter *meter)
{
	struct busy_meter mark = { .last_ns = meter->last_ns };

	vec_for_each(gauge, &meter->gauges)
		vec_push(&mark.gauges, *gauge);
	vec_for_each(engine, &meter->engines.engines)
		vec_push(&mark.engines.engines, *engine);
	return mark;
}

static struct gauge gauge_of(const struct busy_meter *meter, int device)
{
	return (size_t)device < meter->gauges.count ? meter->gauges.items[device]
						    : (struct gauge){ 0 };
}

double busy_meter_percent(const struct busy_meter *meter, const struct busy_meter *mark, int device)
{
	struct gauge now = gauge_of(meter, device), before = gauge_of(mark, device);

	if (now.readings > before.readings)
		return (now.percent_sum - before.percent_sum) /
		       (double)(now.readings - before.readings);
	double busy_ns = engine_times_busy_ns(&meter->engines, &mark->engines, device);
	double elapsed_ns = (double)(meter->last_ns - (mark->last_ns ?: meter->start_ns));

	if (busy_ns < 0 || elapsed_ns <= 0)
		return -1;
	return busy_ns < elapsed_ns ? 100 * busy_ns / elapsed_ns : 100;
}
