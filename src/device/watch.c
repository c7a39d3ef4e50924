#include "device/watch.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

/* Not every change is announced: a node made by hand is not, nor anything in some containers. */
#define SCAN_INTERVAL_NS (2 * NS_PER_S)
#define MEASURE_INTERVAL_NS (250 * NS_PER_MS)
#define DOUBT_INTERVAL_NS (MEASURE_INTERVAL_NS / 10)

/* Changes come in bursts, and samples are wrong meanwhile, so then scans come this much sooner. */
#define HASTE_AFTER_CHANGE 40

/* For looking through processes that hold no device, as far as is known. */
#define SWEEP_NS (MEASURE_INTERVAL_NS / PACE_REST_PER_WORK)
#define FIRST_SWEEP_NS (20 * NS_PER_MS)
#define MAX_UEVENTS_AT_ONCE 4096

/* The kernel's announcements of devices. They only prompt a scan, so they need not be trusted. */
static int open_uevents(void)
{
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				   NETLINK_KOBJECT_UEVENT);

	return fd < 0 || bind(fd, (struct sockaddr *)&kernel, sizeof(kernel)) < 0 ? -1
										  : take_fd(&fd);
}

int device_watch_open(const char *root, const char *drivers_file, struct device_watch **out,
		      struct error *err)
{
	AUTO(device_watch_free) struct device_watch *watch = xcalloc(1, sizeof(*watch));

	watch->uevent_fd = open_uevents();
	int rc = inventory_init(&watch->inventory, root, drivers_file, err);

	if (rc < 0)
		return rc;
	watch->is_stale = true;
	device_watch_scan(watch, clock_now_ns());
	*out = TAKE(watch);
	return 0;
}

void device_watch_free(struct device_watch *watch)
{
	if (!watch)
		return;
	busy_meter_deinit(&watch->busy);
	device_users_deinit(&watch->users);
	inventory_deinit(&watch->inventory);
	irq_owners_deinit(&watch->irqs);
	close_fd_at(&watch->uevent_fd);
	free(watch);
}

/* A message starts with ACTION@PATH. Containers make network and block devices all day. */
static void take_uevent(struct device_watch *watch, const char *summary)
{
	const char *module = strstr(summary, "@/module/");

	if (text_starts_with(summary, "change@") || strstr(summary, "/net/") ||
	    strstr(summary, "/block/") || strstr(summary, "/bdi/") || strstr(summary, "@/kernel/"))
		return;
	watch->is_stale = true;
	watch->saw_cpu_change |= strstr(summary, "@/devices/system/cpu/") != NULL;
	if (module && drivers_match(&watch->inventory.drivers, KEY_MODULES,
				    module + strlen("@/module/")) >= 0)
		watch->code_version++;
}

static void read_uevents(struct device_watch *watch)
{
	char message[512];

	for (int i = 0; i < MAX_UEVENTS_AT_ONCE; i++) {
		ssize_t size = recv(watch->uevent_fd, message, sizeof(message) - 1, 0);

		if (size < 0 && errno != ENOBUFS)
			return;
		message[size > 0 ? size : 0] = '\0';
		take_uevent(watch, message);
	}
}

void device_watch_scan(struct device_watch *watch, uint64_t now_ns)
{
	struct inventory *inventory = &watch->inventory;
	driver_set before = inventory->present;
	struct pace *pace = &watch->scan_pace;

	read_uevents(watch);
	bool is_due = watch->is_stale ? now_ns >= watch->next_change_ns
				      : inventory->present && now_ns >= pace->next_ns;

	if (!is_due)
		return;
	pace->next_ns = 0;
	pace_begin(pace, now_ns);
	inventory_scan(inventory);
	pace_end(pace, now_ns, SCAN_INTERVAL_NS);
	watch->next_change_ns =
		watch->is_stale ? now_ns + (pace->next_ns - now_ns) / HASTE_AFTER_CHANGE : 0;
	watch->is_stale = false;
	watch->code_version += inventory->present != before;
	irq_owners_scan(&watch->irqs, inventory, now_ns);
}

void device_watch_measure(struct device_watch *watch, uint64_t now_ns, bool at_once)
{
	struct inventory *inventory = &watch->inventory;

	if (at_once)
		watch->users_pace.next_ns = watch->busy_pace.next_ns = 0;
	if (inventory->present && pace_begin(&watch->users_pace, now_ns)) {
		device_users_sweep(&watch->users, inventory, now_ns,
				   at_once ? FIRST_SWEEP_NS : SWEEP_NS);
		watch->users_pace.next_ns = now_ns + MEASURE_INTERVAL_NS;
	}
	if (inventory->present && pace_begin(&watch->busy_pace, now_ns)) {
		busy_meter_poll(&watch->busy, inventory, &watch->users, now_ns);
		pace_end(&watch->busy_pace, now_ns, MEASURE_INTERVAL_NS);
		device_users_forget_gone(&watch->users);
	}
}

bool device_watch_is_used(struct device_watch *watch, struct owner owner, uint64_t time_ns)
{
	struct device_users *users = &watch->users;

	if (!device_users_any_uses(users, &watch->inventory, owner, time_ns) &&
	    pace_begin(&watch->doubt_pace, time_ns)) {
		device_users_sweep(users, &watch->inventory, time_ns, SWEEP_NS);
		pace_end(&watch->doubt_pace, time_ns, DOUBT_INTERVAL_NS);
	}
	return device_users_any_uses(users, &watch->inventory, owner, time_ns);
}
