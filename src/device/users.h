/* The sampled processes, and the devices that they use. /proc is read only where that matters. */
#pragma once

#include "base/pace.h"
#include "bpf/shared/tables.h"
#include "device/use.h"

struct device_user {
	struct process_ids ids; /* with a thread that was alive lately */
	struct image_id image;
	bool is_gone;

	struct device_use use, earlier_use; /* the last two readings */
	uint64_t next_read_ns;

	/* When it was last sampled in a call on a node: by device, and on a driver's shared one. */
	vec_u64 call_ns, shared_call_ns;
	uint64_t metered_ns; /* when its clients' counts were last read */
};

/* All zeros is an empty one. */
struct device_users {
	struct intmap by_pid;
	struct intmap holders; /* those of them that have had to do with a driver */
	vec_u32 to_visit;      /* the pids of the others, in this round */

	struct nvml *nvml;	   /* NULL while it is not needed */
	struct nvml_answer nvidia; /* the last that was read */

	/* What any of them has used at any time. */
	vec_u32 devices;
	driver_set drivers;
};

void device_users_deinit(struct device_users *users);

/* Another image with this pid is forgotten. `image` is zeros if unknown. */
struct device_user *device_users_get(struct device_users *users, uint32_t pid, uint32_t tid,
				     struct image_id image);

/* NULL if it is forgotten, or has become another image. */
struct device_user *device_users_find(const struct device_users *users, uint32_t pid,
				      struct image_id image);
void device_users_note_exit(struct device_users *users, uint32_t pid);
void device_users_forget_gone(struct device_users *users);

/* Reads what it uses, unless that was done since `as_of_ns`, or would take too much time. */
void device_users_refresh(struct device_users *users, struct device_user *user,
			  const struct inventory *inventory, uint64_t as_of_ns);

/* Refreshes the holders, and goes on through the others for about this much CPU time. */
void device_users_sweep(struct device_users *users, const struct inventory *inventory,
			uint64_t now_ns, uint64_t budget_ns);

/* Reads NVML's latest answer, and again those that it may be about. */
void device_users_take_answer(struct device_users *users, const struct inventory *inventory);

/* `is_mapping` is for an mmap or a page fault. */
void device_users_note_call(struct device_users *users, struct device_user *user,
			    struct owner owner, bool is_mapping, uint64_t time_ns);

/* Whether any of them uses the device at that time; or for a shared owner, the driver. */
bool device_users_any_uses(const struct device_users *users, struct owner owner, uint64_t time_ns);

/* The one device of a driver that it used at that time, as the readings around it agree; or -1. */
int device_user_only_device(const struct device_user *user, const struct inventory *inventory,
			    int driver, uint64_t time_ns);
