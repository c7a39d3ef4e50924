/*
 * Each vendor's devices are found in a made-up machine, and samples are replayed against them.
 * Where a process must hold a node, that has the number of /dev/null (1:3) or /dev/zero (1:5).
 */
#include "tree.h"

#include "base/clock.h"
#include "device/sysfs.h"
#include "record/recorder.h"

#define PID 4194400 /* above any real pid */
#define HOST_PID 4194500
#define FAR_FUTURE_NS (UINT64_C(1) << 62)
#define IN_MODULE 0xffffffffc0102010
#define IN_DRM 0xffffffffc0202010
#define IN_SOFTIRQ 0xffffffff9a000110
#define IN_FAULT 0xffffffff9a000210

static struct device_watch *watch;
static kernel_ranges ranges;

/* Scans the tree. `module` is the one that IN_MODULE lies in. */
static void look(const char *module)
{
	struct error err;

	device_watch_free(watch);
	put("", "none.conf");
	put_link("/dev/full", "proc/%d/fd/0", PID);
	AUTO_FREE char *file = xasprintf("%s/none.conf", tree_root);

	assert_int_equal(device_watch_open(tree_root, file, &watch, &err), 0);
	SCOPED(kallsyms_deinit) struct kallsyms kallsyms;

	kallsyms_parse(xasprintf("ffffffff9a000000 T _text\nffffffff9a000100 t handle_softirqs\n"
				 "ffffffff9a000200 T handle_mm_fault\nffffffff9a000300 T _etext\n"
				 "ffffffffc0102000 t f\t[%s]\nffffffffc0202000 t g\t[drm]\n",
				 module),
		       &kallsyms);
	kernel_ranges_read(&ranges, &kallsyms, &watch->inventory);
}

static int tear_down(void **state)
{
	device_watch_free(TAKE(watch));
	vec_free(&ranges);
	return tree_tear_down(state);
}

/* One line for each device: its name, key, model and nodes. */
static char *listing(void)
{
	AUTO_VEC vec_u32 order = { 0 };
	char *text = NULL;
	size_t size;
	FILE *out = xopen_memstream(&text, &size);

	inventory_list(&watch->inventory, &order);
	vec_for_each(index, &order) {
		const struct device *device = &watch->inventory.devices.items[*index];

		fprintf(out, "%s %s (%s)", device->name, device->key, device->model);
		vec_for_each(node, &device->nodes)
			fprintf(out, " %s", *node + strlen("/dev/"));
		fputc('\n', out);
	}
	fclose(out);
	return text;
}

struct shape {
	struct device_hint hint;
	const char *kernel_thread, *workqueue, *thread, *library;
	uint64_t frames[3];
	bool is_bystander, in_interrupt;
};

#define IOCTL(major, minor) .hint = { node_number(major, minor), .kind = HINT_IOCTL }
#define IRQ(number) .hint = { number, .kind = HINT_IRQ }
#define WORK_OF_IRQ(number)                                                                        \
	.hint = { number, HINT_IRQ, .work_hops = 1 }, .kernel_thread = "kworker/0:1"
#define WORK(queue) .kernel_thread = "kworker/0:1", .workqueue = (queue)

static void send_sample(struct recorder *recorder, const struct shape *shape)
{
	static const uint64_t leaf = 0x1010 | FRAME_EXACT;
	static uint64_t later_ns;
	struct event event = { EVENT_PROCESS, clock_now_ns() + (later_ns += 10 * NS_PER_S),
			       .pid = PID, .tid = PID };

	recorder_handle(recorder, &event);
	event.kind = EVENT_MAP;
	event.map = (struct mapping_facts){ 0x1000, 0x2000, .id.inode = 1,
					    .path = shape->library ?: "/app" };
	recorder_handle(recorder, &event);
	event.kind = EVENT_SAMPLE;
	event.sample = (struct sample_event){
		.weight = 1,
		.kernel_frames = shape->frames,
		.kernel_count = !!shape->frames[0] + !!shape->frames[1] + !!shape->frames[2],
		.user_frames = &leaf,
		.user_count = !shape->kernel_thread,
		.end = shape->kernel_thread ? WALK_NO_USER_STACK : WALK_AT_ROOT,
		.host_pid = HOST_PID,
		.hint = shape->hint,
		.is_kernel_thread = shape->kernel_thread,
		.is_bystander = shape->is_bystander,
		.in_interrupt = shape->in_interrupt,
	};
	snprintf(event.sample.thread_name, COMM_SIZE, "%s",
		 shape->kernel_thread ?: shape->thread ?: "app");
	snprintf(event.sample.workqueue, WORKQUEUE_NAME_SIZE, "%s", shape->workqueue ?: "");
	recorder_handle(recorder, &event);
}

/* Its device and evidence; "" if it is dropped. */
static char *replay(struct shape shape)
{
	const struct subscription used[] = { { sample_kinds[KIND_CPU], 0 } };
	AUTO(recorder_free)
	struct recorder *recorder = recorder_new(
		&(struct recorder_options){ 1024, .devices = watch, .ranges = &ranges });
	struct profile_builder *builder = recorder_add_builder(
		recorder, &(struct builder_options){ used, 1, .period_ns = 1000 });
	SCOPED(recording_deinit) struct recording recording;
	struct kallsyms none;

	send_sample(recorder, &shape);
	kallsyms_parse(NULL, &none);
	recorder_finish(recorder, builder, none, &recording);
	const struct profile *profile = recording.profile;

	if (!profile->samples.count)
		return xstrdup("");
	uint32_t labels = profile->samples.items[0].labels;
	const struct label *evidence = profile_find_label(profile, labels, "device_evidence");

	return xasprintf("%s%s%s",
			 profile_text(profile, profile_find_label(profile, labels, "device")->text),
			 evidence ? " " : "", profile_text(profile, evidence ? evidence->text : 0));
}

#define assert_charged(expected, ...) assert_made(replay((struct shape){ __VA_ARGS__ }), expected)

static void put_nvidia(const char *address, const char *minor)
{
	AUTO_FREE char *text = xasprintf("Model: \t\t NVIDIA H100\nIRQ:   \t 1\n%s", minor);

	put_function(address, "0x10de", "0x2330", "0x030200", "../nvidia");
	put(text, "proc/driver/nvidia/gpus/%s/information", address);
}

TEST(nvidia)
{
	put_nvidia("0000:3b:00.0", "Device Minor: \t 2");
	put_nvidia("10000:01:00.0", "Device Minor: \t 0");
	put_nvidia("0000:a0:00.0", "");
	put_function("0000:05:00.0", "0x10de", "0x22a3", "0x068000", "nvidia");
	put_function("0000:3b:00.1", "0x10de", "0x10f7", "0x040300", "snd_hda_intel");
	put_function("0000:3b:00.4", "0x10de", "0x2330", "0x030200", "nvidia");
	put_link("../0000:3b:00.0", PCI "0000:3b:00.4/physfn");
	put_node("drm/card1", "226:1", PCI "0000:3b:00.0");
	put_link("/dev/null", "dev/nvidiactl");
	put("msi", PCI "0000:3b:00.0/msi_irqs/120");
	put("Character devices:\n195 nvidia-frontend\n509 nvidia-uvm\n\nBlock devices:\n8 nvidia-x",
	    "proc/devices");
	look("nvidia_uvm");
	assert_made(listing(), "nvidia-0 0000:3b:00.0 (NVIDIA H100) nvidia2 dri/card1\n"
			       "nvidia-1 0000:a0:00.0 (NVIDIA H100)\n"
			       "nvidia-2 10000:01:00.0 (NVIDIA H100) nvidia0\n");
	int cut_domain = inventory_find_pci(&watch->inventory, pci_parse_address("0000:01:00.0"));

	assert_string_equal(watch->inventory.devices.items[cut_domain].name, "nvidia-2");
	assert_charged("nvidia-0 ioctl", IOCTL(195, 2));
	assert_charged("nvidia-2 ioctl", IOCTL(195, 0), .library = "/lib/libcuda.so.1");
	assert_charged("nvidia-shared ioctl", IOCTL(195, 1));
	assert_charged("nvidia-shared ioctl", IOCTL(195, 255));
	assert_charged("nvidia-shared ioctl", IOCTL(509, 0));
	assert_charged("cpu", IOCTL(8, 0));
	assert_charged("nvidia-0 irq", IRQ(120), .kernel_thread = "irq/120-nvidia");
	assert_charged("nvidia-0 work-item", WORK_OF_IRQ(120));
	assert_charged("cpu", WORK_OF_IRQ(121));
	put("msi", PCI "10000:01:00.0/msi_irqs/122");
	assert_charged("nvidia-2 irq", IRQ(122), .kernel_thread = "irq/122-nvidia");
	assert_charged("nvidia-shared kernel-thread", .kernel_thread = "UVM GPU1 BH");
	assert_charged("nvidia-shared kernel-thread", .kernel_thread = "nvidia-modeset/kthread_q");
	assert_charged("nvidia-0 kernel-thread", .kernel_thread = "card1-crtc0");
	assert_charged("cpu", .thread = "nv_queue");
	assert_charged("cpu", .thread = "cuda00001400006");
	put_link("/dev/null", "proc/%d/fd/3", PID);
	assert_charged("nvidia-shared thread", .thread = "cuda00001400006");
	assert_charged("cpu", .thread = "cudadecoder_bat");
	assert_charged("nvidia-shared thread", .thread = "NCCL Service  1");
	assert_charged("cpu", .thread = "pt_autograd_0", .library = "/lib/libcudart.so.12");
	assert_charged("nvidia-shared module", .frames = { IN_MODULE });
	assert_charged("cpu", .frames = { IN_DRM });
}

TEST(a_new_device_renumbers_overlapping_builders)
{
	const struct subscription used[] = { { sample_kinds[KIND_CPU], 0 } };
	static const char *const expected[] = { "nvidia-1", "nvidia-0", "nvidia-1" };
	const struct builder_options options = { used, 1, .period_ns = 1000, .timeline = true };
	SCOPED(recording_deinit) struct recording first, second;
	struct kallsyms none;

	put_nvidia("0000:a0:00.0", "Device Minor: \t 0");
	look("nvidia");
	AUTO(recorder_free)
	struct recorder *recorder = recorder_new(
		&(struct recorder_options){ 1024, .devices = watch, .ranges = &ranges });
	struct profile_builder *shorter = recorder_add_builder(recorder, &options);
	struct profile_builder *longer = recorder_add_builder(recorder, &options);

	kallsyms_parse(NULL, &none);
	send_sample(recorder, &(struct shape){ IOCTL(195, 0) });
	put_nvidia("0000:3b:00.0", "Device Minor: \t 1");
	inventory_scan(&watch->inventory);
	recorder_close_builder(recorder, shorter, &none, &first);
	send_sample(recorder, &(struct shape){ IOCTL(195, 1) });
	send_sample(recorder, &(struct shape){ IOCTL(195, 0) });
	recorder_finish(recorder, longer, none, &second);
	const struct profile *profile = second.profile;

	assert_int_equal(profile->samples.count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		const struct label *device =
			profile_find_label(profile, profile->samples.items[i].labels, "device");

		assert_string_equal(profile_text(profile, device->text), expected[i]);
	}
}

TEST(interrupts_and_faults_need_their_frames)
{
	put_nvidia("0000:3b:00.0", "Device Minor: 0");
	put_nvidia("0000:5e:00.0", "Device Minor: 1");
	put("msi", PCI "0000:5e:00.0/msi_irqs/9");
	look("nvidia");
	assert_charged("cpu", IOCTL(195, 0), .frames = { IN_SOFTIRQ, IN_MODULE },
		       .library = "/libcuda.so");
	assert_charged("cpu", .kernel_thread = "nv_queue", .frames = { IN_SOFTIRQ });
	assert_charged("cpu", .in_interrupt = true, .frames = { IN_DRM, IN_MODULE });
	assert_charged("nvidia-shared module", IOCTL(195, 0), .frames = { IN_MODULE, IN_SOFTIRQ });
	assert_charged("nvidia-1 irq", IRQ(9), .in_interrupt = true, .thread = "other");
	assert_charged("nvidia-0 fault", .hint = { 195 << 20, .kind = HINT_FAULT },
		       .frames = { IN_FAULT });
	assert_charged("cpu", .hint = { 195 << 20, .kind = HINT_FAULT }, .frames = { IN_DRM });
}

TEST(an_interrupt_that_changes_hands)
{
	uint64_t now_ns = clock_now_ns() + 10 * NS_PER_S;
	AUTO_FREE char *first = xasprintf("%s/" PCI "0000:3b:00.0/msi_irqs/9", tree_root);

	put_nvidia("0000:3b:00.0", "Device Minor: 0");
	put_nvidia("0000:5e:00.0", "Device Minor: 1");
	put("msi", PCI "0000:3b:00.0/msi_irqs/9");
	look("nvidia");
	assert_int_equal(irq_owners_find(&watch->irqs, &watch->inventory, 9, 0, now_ns).device, 0);
	unlink(first);
	put("msi", PCI "0000:5e:00.0/msi_irqs/9");
	irq_owners_scan(&watch->irqs, &watch->inventory, now_ns + 2);
	assert_int_equal(irq_owners_find(&watch->irqs, &watch->inventory, 9, 0, now_ns + 1).device,
			 -1);
	assert_int_equal(irq_owners_find(&watch->irqs, &watch->inventory, 9, 0, now_ns + 3).device,
			 1);
}

static void put_kfd_node(int index, const char *id, const char *properties)
{
	put(id, "sys/class/kfd/kfd/topology/nodes/%d/gpu_id", index);
	put(properties, "sys/class/kfd/kfd/topology/nodes/%d/properties", index);
}

static void put_two_amd(void)
{
	put_function("0000:0c:00.0", "0x1002", "0x74a1", "0x120000", "amdgpu");
	put_function("0000:22:00.0", "0x1002", "0x74a1", "0x120000", "amdgpu");
	put("AMD Instinct MI300X", PCI "0000:0c:00.0/product_name");
	put("AMD Instinct MI300X", PCI "0000:22:00.0/product_name");
	put_node("drm/renderD128", "1:3", PCI "0000:0c:00.0");
	put_node("drm/renderD136", "1:5", PCI "0000:22:00.0");
	put("", "sys/devices/platform/amdgpu_xcp_7/uevent");
	put_node("drm/renderD137", "226:137", "sys/devices/platform/amdgpu_xcp_7");
	put_kfd_node(0, "0", "domain 0\nlocation_id 0\ndrm_render_minor 0");
	put_kfd_node(1, "111", "domain 0\nlocation_id 3072\ndrm_render_minor 0");
	put_kfd_node(2, "222", "domain 0\nlocation_id 8705\ndrm_render_minor 137");
	put("Character devices:\n240 kfd", "proc/devices");
	put_link("pid:[4026531836]", "proc/self/ns/pid");
}

/* The device that the process had at a time, in seconds, by the readings so far. */
static int device_then(const struct device_user *user, double seconds)
{
	return device_user_only_device(user, &watch->inventory,
				       watch->inventory.devices.items[0].driver,
				       FAR_FUTURE_NS + (uint64_t)(seconds * 1e9));
}

static struct device_user *read_at(double seconds)
{
	struct device_user *user =
		device_users_get(&watch->users, PID, PID, (struct image_id){ 0 });

	user->next_read_ns = 0;
	device_users_refresh(&watch->users, user, &watch->inventory,
			     FAR_FUTURE_NS + (uint64_t)(seconds * 1e9));
	return user;
}

/* The nodes that the process has mapped. The second may be NULL. */
static void put_mappings(const char *first, const char *second)
{
	put("1000-2000 rw-s 0 00:05 7 /dev/a\n2000-3000 rw-s 0 00:05 8 /dev/b", "proc/%d/maps",
	    PID);
	put_link(first, "proc/%d/map_files/1000-2000", PID);
	put_link(second ?: "/dev/full", "proc/%d/map_files/2000-3000", PID);
}

TEST(amd)
{
	put_two_amd();
	look("amdgpu");
	assert_made(listing(),
		    "amdgpu-0 0000:0c:00.0 (AMD Instinct MI300X) dri/renderD128\n"
		    "amdgpu-1 0000:22:00.0 (AMD Instinct MI300X) dri/renderD136 dri/renderD137\n");
	assert_charged("amdgpu-1 ioctl", IOCTL(226, 137));
	assert_charged("amdgpu-shared kernel-thread", .kernel_thread = "comp_1.0.0");
	assert_charged("amdgpu-shared workqueue", WORK("kfd_restore_wq"));
	assert_charged("cpu", WORK("ttm"));
	put_link("/dev/null", "proc/%d/fd/3", PID);
	assert_charged("amdgpu-0 process-device", IOCTL(240, 0));
	/* ROCm opens them all, and its queues tell which one it uses. */
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	assert_charged("amdgpu-shared ioctl", IOCTL(240, 0));
	put("222", "sys/class/kfd/kfd/proc/%d/queues/0/gpuid", PID);
	assert_charged("amdgpu-1 process-device", .library = "/opt/libhsa-runtime64.so.1");
	assert_charged("cpu", .library = "/app");
	/* It also maps the first GPU, whichever it uses. */
	put_mappings("/dev/null", NULL);
	assert_charged("amdgpu-1 process-device", IOCTL(240, 0));
	assert_charged("amdgpu-1 process-device", .library = "/opt/librccl.so.1");
	put("111", "sys/class/kfd/kfd/proc/%d/queues/1/gpuid", PID);
	assert_charged("amdgpu-shared ioctl", IOCTL(240, 0));
}

TEST(kfd_knows_a_process_in_a_container_by_the_hosts_pid)
{
	put_two_amd();
	put_link("pid:[4026532000]", "proc/self/ns/pid");
	look("amdgpu");
	put_link("/dev/null", "proc/%d/fd/3", PID);
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	put("111", "sys/class/kfd/kfd/proc/%d/queues/0/gpuid", PID);
	assert_charged("amdgpu-shared ioctl", IOCTL(240, 0));
	put("222", "sys/class/kfd/kfd/proc/%d/queues/0/gpuid", HOST_PID);
	assert_charged("amdgpu-1 process-device", IOCTL(240, 0));
}

TEST(without_queues_rocms_first_mapping_tells_nothing)
{
	put_two_amd();
	put_link("/dev/random", "dev/kfd");
	look("amdgpu");
	put_link("/dev/null", "proc/%d/fd/3", PID);
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	put_mappings("/dev/null", NULL);
	assert_charged("amdgpu-0 process-device", .library = "/libvulkan_radeon.so");
	put_link("/dev/random", "proc/%d/fd/5", PID);
	assert_charged("amdgpu-shared library", .library = "/libamdhip64.so.6");
}

TEST(a_mapping_call_does_not_outweigh_a_queue)
{
	put_two_amd();
	look("amdgpu");
	put_link("/dev/null", "proc/%d/fd/3", PID);
	put("222", "sys/class/kfd/kfd/proc/%d/queues/0/gpuid", PID);
	struct device_user *user = read_at(0);

	device_users_note_call(&watch->users, user, inventory_owner(&watch->inventory, 0), true,
			       FAR_FUTURE_NS);
	assert_int_equal(device_then(user, 0.1), 1);
	device_users_note_call(&watch->users, user, inventory_owner(&watch->inventory, 0), false,
			       FAR_FUTURE_NS);
	assert_int_equal(device_then(user, 0.1), -1);
}

/* A rank, which has both GPUs open and mapped. */
static void put_nvidia_rank(void)
{
	put_function("0000:3b:00.0", "0x10de", "0x2330", "0x030200", "nvidia");
	put_function("0000:5e:00.0", "0x10de", "0x2330", "0x030200", "nvidia");
	put_node("drm/renderD128", "1:3", PCI "0000:3b:00.0");
	put_node("drm/renderD129", "1:5", PCI "0000:5e:00.0");
	look("nvidia");
	put_link("/dev/null", "proc/%d/fd/3", PID);
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	put_mappings("/dev/null", "/dev/zero");
}

/* For each GPU, `contexts` has y or n, or ? if NVML refuses to tell. */
static void answer_at(double seconds, const char *contexts)
{
	struct nvml_answer *answer = &watch->users.nvidia;

	nvml_answer_deinit(answer);
	*answer = (struct nvml_answer){ FAR_FUTURE_NS + (uint64_t)(seconds * 1e9),
					.has_our_pids = true };
	for (size_t i = 0; contexts[i]; i++) {
		struct nvml_gpu gpu = { watch->inventory.devices.items[i].pci_address,
					.has_pids = contexts[i] != '?' };

		if (contexts[i] == 'y')
			vec_push(&gpu.pids, PID);
		vec_push(&answer->gpus, gpu);
	}
}

TEST(contexts_come_before_mappings)
{
	const struct {
		const char *contexts, *first_mapped, *second_mapped;
		int expected;
	} cases[] = {
		{ "ny", "/dev/null", "/dev/zero", 1 },	{ "yn", "/dev/null", "/dev/zero", 0 },
		{ "ny", "/dev/null", NULL, 1 },		{ "yy", "/dev/zero", NULL, -1 },
		{ "nn", "/dev/zero", NULL, 1 },		{ "nn", "/dev/null", "/dev/zero", -1 },
		{ "y?", "/dev/null", "/dev/zero", -1 }, { "y", "/dev/null", "/dev/zero", -1 },
		{ "y?", "/dev/null", NULL, 0 },		{ "??", "/dev/zero", NULL, 1 },
	};

	put_nvidia_rank();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double seconds = 10 * (double)i;

		answer_at(seconds, cases[i].contexts);
		put_mappings(cases[i].first_mapped, cases[i].second_mapped);
		assert_int_equal(device_then(read_at(seconds), seconds), cases[i].expected);
	}
}

TEST(an_answer_speaks_only_for_its_own_time)
{
	put_nvidia_rank();
	answer_at(0, "yn");
	read_at(0.1);
	answer_at(1, "yn");
	read_at(1.1);
	/* The process has changed GPUs, and NVML is late to tell. */
	read_at(1.4);
	const struct device_user *user = read_at(1.6);

	assert_int_equal(device_then(user, 0.5), 0);
	assert_int_equal(device_then(user, 1.5), -1);
	answer_at(2, "ny");
	assert_int_equal(device_then(read_at(2.1), 1.5), -1);
	answer_at(3, "ny");
	assert_int_equal(device_then(read_at(3.1), 2.5), 1);
	/* It hangs, and then the mappings count again. */
	put_mappings("/dev/null", NULL);
	assert_int_equal(device_then(read_at(9), 9), 0);
}

TEST(a_process_with_too_many_descriptors_is_judged_by_its_mappings)
{
	put_nvidia_rank();
	put_mappings("/dev/zero", NULL);
	AUTO_FREE char *first = xasprintf("%s/proc/%d/fd/3", tree_root, PID);

	for (int fd = 5; fd < 16400; fd++) {
		AUTO_FREE char *path = xasprintf("%s/proc/%d/fd/%d", tree_root, PID, fd);

		assert_int_equal(link(first, path), 0);
	}
	assert_charged("nvidia-1 process-device", .library = "/libcuda.so.1");
	put("", "proc/%d/maps", PID);
	assert_charged("nvidia-shared library", .library = "/libcuda.so.1");
}

TEST(a_process_is_judged_by_readings_on_both_sides)
{
	const struct {
		const char *node;
		int second;
		int just_before, halfway, just_after, long_after;
	} readings[] = {
		{ "/dev/null", 1, 0, -1, 0, -1 },  { "/dev/null", 2, 0, 0, 0, -1 },
		{ "/dev/zero", 3, -1, -1, 1, -1 }, { "/dev/zero", 4, 1, 1, 1, -1 },
		{ "/dev/zero", 14, 1, -1, 1, -1 },
	};

	put_two_amd();
	look("amdgpu");
	for (size_t i = 0; i < ARRAY_SIZE(readings); i++) {
		int second = readings[i].second;

		put_link(readings[i].node, "proc/%d/fd/3", PID);
		const struct device_user *user = read_at(second);

		assert_int_equal(device_then(user, second - 0.01), readings[i].just_before);
		assert_int_equal(device_then(user, second - 0.5), readings[i].halfway);
		assert_int_equal(device_then(user, second + 0.01), readings[i].just_after);
		assert_int_equal(device_then(user, second + 0.5), readings[i].long_after);
	}
}

TEST(kernel_threads_count_if_they_serve_a_target)
{
	put_two_amd();
	put("msi", PCI "0000:0c:00.0/msi_irqs/50");
	put("msi", PCI "0000:22:00.0/msi_irqs/51");
	look("amdgpu");
	device_users_get(&watch->users, PID, PID, (struct image_id){ 0 });
	assert_charged("", WORK("KFD IH"), .is_bystander = true);
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	assert_charged("amdgpu-shared workqueue", WORK("KFD IH"), .is_bystander = true);
	assert_charged("amdgpu-1 work-item", WORK_OF_IRQ(51), .is_bystander = true);
	assert_charged("", WORK_OF_IRQ(50), .is_bystander = true);
	assert_charged("", .kernel_thread = "kswapd0", .is_bystander = true);
	put_link("/dev/null", "proc/%d/fd/4", PID);
	assert_charged("amdgpu-0 work-item", WORK_OF_IRQ(50), .is_bystander = true);
	assert_charged("", WORK_OF_IRQ(51), .is_bystander = true);
}

/* The table of holders is full at several of these counts. */
TEST(a_sweep_reads_every_holder)
{
	put_two_amd();
	look("amdgpu");
	for (uint32_t count = 1; count <= 25; count++) {
		uint64_t now_ns = FAR_FUTURE_NS + count * 60 * NS_PER_S;
		uint32_t pid = PID + count;
		struct device_user *user =
			device_users_get(&watch->users, pid, pid, (struct image_id){ 0 });

		put_link("/dev/null", "proc/%u/fd/3", pid);
		device_users_refresh(&watch->users, user, &watch->inventory,
				     now_ns - 30 * NS_PER_S);
		device_users_sweep(&watch->users, &watch->inventory, now_ns, 0);
		assert_int_equal(watch->users.holders.count, count);
		intmap_for_each(slot, &watch->users.holders) {
			user = intmap_slot_pointer(slot);
			assert_int_equal(user->use.time_ns, now_ns);
		}
	}
}

TEST(intel)
{
	put_function("0000:00:02.0", "0x8086", "0xfff1", "0x030000", "i915");
	put_function("0000:03:00.0", "0x8086", "0xfff2", "0x030000", "xe");
	put_function("0000:00:0b.0", "0x8086", "0x7d1d", "0x120000", "intel_vpu");
	put_node("drm/card0", "226:0", PCI "0000:00:02.0");
	put_node("drm/card0-DP-1", "", "sys/class/drm/card0");
	put_node("drm/renderD129", "1:5", PCI "0000:03:00.0");
	put_node("accel/accel0", "261:0", PCI "0000:00:0b.0");
	put("16", PCI "0000:00:02.0/irq");
	put("i915,ehci_hcd", "sys/kernel/irq/16/actions");
	put("17", PCI "0000:03:00.0/irq");
	put("xe", "sys/kernel/irq/17/actions");
	look("i915");
	assert_made(listing(), "i915-0 0000:00:02.0 (Intel 8086:fff1) dri/card0\n"
			       "intel_vpu-0 0000:00:0b.0 (Intel NPU) accel/accel0\n"
			       "xe-0 0000:03:00.0 (Intel 8086:fff2) dri/renderD129\n");
	assert_charged("intel_vpu-0 ioctl", IOCTL(261, 0));
	assert_charged("i915-0 only-device", WORK("i915-unordered"));
	assert_charged("cpu", WORK_OF_IRQ(16));
	assert_charged("xe-0 work-item", WORK_OF_IRQ(17));
	/* Two drivers have this library. */
	assert_charged("cpu", .library = "/libze_intel_gpu.so.1");
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	assert_charged("xe-0 only-device", .library = "/libze_intel_gpu.so.1");
}

TEST(habana)
{
	put_function("0000:19:00.0", "0x1da3", "0x1020", "0x120000", "habanalabs");
	put_function("0000:1a:00.0", "0x1da3", "0x1020", "0x120000", "habanalabs");
	put_node("accel/accel1", "261:1", PCI "0000:19:00.0");
	put("MAJOR=261\nDEVNAME=accel/accel1", "sys/class/accel/accel1/uevent");
	put_node("accel/accel_controlD1", "261:9", NULL);
	put_node("habanalabs/hl0", "235:0", NULL);
	put("0000:1a:00.0", "sys/class/habanalabs/hl0/pci_addr");
	put_node("habanalabs/hl_controlD0", "235:1", NULL);
	put("msi", PCI "0000:1a:00.0/msi_irqs/70");
	look("habanalabs");
	assert_made(listing(),
		    "habanalabs-0 0000:19:00.0 (Habana Gaudi2) accel/accel1 accel/accel_controlD1\n"
		    "habanalabs-1 0000:1a:00.0 (Habana Gaudi2) hl0 hl_controlD0\n");
	assert_charged("habanalabs-0 workqueue", WORK("hl1-free-jobs-0"));
	assert_charged("habanalabs-1 workqueue", WORK("hl0_device_reset"));
	assert_charged("habanalabs-shared workqueue", WORK("hl-free-jobs-1"));
	assert_charged("habanalabs-shared conflict", WORK("hl7-events"));
	assert_charged("habanalabs-shared conflict", WORK_OF_IRQ(70), .workqueue = "hl1-events");
}

TEST(google)
{
	put_function("0000:00:04.0", "0x1ae0", "0x005e", "0xff0000", "unheard_of");
	put_node("accel/accel0", "120:0", PCI "0000:00:04.0");
	put_function("0000:00:05.0", "0x1ae0", "0x0076", "0xff0000", "vfio-pci");
	put_function("0000:00:05.1", "0x1ae0", "0x0076", "0xff0000", "vfio-pci");
	put_function("0000:00:06.0", "0x1ae0", "0x0042", "0x020000", "vfio-pci"); /* a NIC */
	put_link("../7", PCI "0000:00:05.0/iommu_group");
	put_link("../8", PCI "0000:00:05.1/iommu_group");
	put_node("vfio/7", "243:0", NULL);
	put_node("vfio/8", "1:5", NULL);
	put_function("0000:00:07.0", "0x1ac1", "0x089a", "0x088000", "apex");
	put_node("apex/apex_0", "121:0", PCI "0000:00:07.0");
	look("gasket");
	assert_made(listing(), "apex-0 0000:00:07.0 (Google Coral Edge TPU) apex_0\n"
			       "tpu-0 0000:00:04.0 (Google TPU v4) accel0\n"
			       "tpu-1 0000:00:05.0 (Google TPU 7x) vfio/7 vfio/8\n");
	assert_charged("tpu-0 ioctl", IOCTL(120, 0));
	assert_charged("apex-0 only-device", .frames = { IN_MODULE });
	assert_charged("cpu", IOCTL(10, 196));
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	assert_charged("tpu-1 process-device", IOCTL(10, 196));
	assert_charged("tpu-1 process-device", .library = "/libtpu.so");
}

TEST(neuron)
{
	put_function("0000:10:1c.0", "0x1d0f", "0x7164", "0x088000", "neuron-driver");
	put_function("0000:00:05.0", "0x1d0f", "0xec20", "0x020000", "ena");
	put_node("neuron_device/neuron0", "245:0", NULL);
	look("neuron");
	assert_made(listing(), "neuron-0 0000:10:1c.0 (AWS Trainium) neuron0\n");
	/* Only the driver could say which node is which function. */
	put_function("0000:10:1d.0", "0x1d0f", "0x7164", "0x088000", "neuron-driver");
	put_node("neuron_device/neuron10", "245:10", NULL);
	put("Trainium1", "sys/class/neuron_device/neuron10/info/architecture/device_name");
	look("neuron");
	inventory_scan(&watch->inventory);
	assert_made(listing(), "neuron-0 /dev/neuron0 (neuron) neuron0\n"
			       "neuron-1 /dev/neuron10 (Trainium1) neuron10\n");
	assert_charged("neuron-1 ioctl", IOCTL(245, 10));
	assert_charged("neuron-1 kernel-thread", .kernel_thread = "nd10 metrics");
	assert_charged("neuron-shared kernel-thread", .kernel_thread = "neuron election");
}

TEST(qualcomm_and_any_render_device)
{
	put_function("0000:01:00.0", "0x17cb", "0xa100", "0x120000", "qaic");
	put_node("accel/accel0", "261:0", PCI "0000:01:00.0");
	put("msi", PCI "0000:01:00.0/msi_irqs/80");
	put_link("../panthor", "sys/devices/platform/fb000000.gpu/driver");
	put_node("drm/card3", "226:3", "sys/devices/platform/fb000000.gpu");
	put_node("drm/renderD130", "226:130", "sys/devices/platform/fb000000.gpu");
	put_function("0000:02:00.0", "0x1a03", "0x2000", "0x030000", "ast");
	put_node("drm/card0", "226:0", PCI "0000:02:00.0");
	put_function("0000:03:00.0", "0x1002", "0x515e", "0x030000", "radeon");
	put_node("drm/renderD128", "226:128", PCI "0000:03:00.0");
	put_function("0000:04:00.0", "0x10de", "0xfff0", "0x030200", "vfio-pci");
	look("panthor");
	assert_made(listing(), "panthor-0 fb000000.gpu (panthor) dri/card3 dri/renderD130\n"
			       "qaic-0 0000:01:00.0 (Qualcomm Cloud AI 100) accel/accel0\n"
			       "vfio-0 0000:04:00.0 (NVIDIA 10de:fff0)\n");
	assert_charged("qaic-0 irq", IRQ(80), .kernel_thread = "irq/80-qaic_dbc");
	assert_charged("panthor-0 only-device", .frames = { IN_MODULE });
	assert_charged("cpu", IOCTL(226, 128));
	assert_charged("cpu", .library = "/libcuda.so.1");
}

TEST(no_only_device_where_the_bus_is_hidden)
{
	put("Model: T4\nDevice Minor: 0", "proc/driver/nvidia/gpus/0000:3b:00.0/information");
	look("nvidia");
	assert_made(listing(), "nvidia-0 0000:3b:00.0 (T4) nvidia0\n");
	assert_charged("nvidia-shared kernel-thread", .kernel_thread = "nv_queue");
}

TEST(the_first_device_is_seen_without_its_uevent)
{
	uint64_t now_ns = FAR_FUTURE_NS;

	put("7", "sys/kernel/uevent_seqnum");
	look("nvidia");
	close_fd_at(&watch->uevent_fd);
	device_watch_scan(watch, now_ns);
	put_nvidia("0000:3b:00.0", "Device Minor: 0");
	/* A host where nothing happens is seldom searched. */
	device_watch_scan(watch, now_ns += 20 * NS_PER_S);
	assert_made(listing(), "");
	put("8", "sys/kernel/uevent_seqnum");
	device_watch_scan(watch, now_ns + NS_PER_S);
	assert_made(listing(), "nvidia-0 0000:3b:00.0 (NVIDIA H100) nvidia0\n");
}

TEST(patterns_and_cut_names)
{
	SCOPED(text_list_deinit) text_list patterns = { 0 };
	long number;

	patterns_add(&patterns, " accel#_completion_thread ,, a_long_worker_#");
	assert_true(patterns_match_cut(&patterns, "accel12_complet", 15, &number) && number == 12);
	assert_true(patterns_match_cut(&patterns, "a_long_worker_1", 15, &number));
	assert_int_equal(number, NO_NUMBER);
	assert_false(patterns_match_cut(&patterns, "accel1_comp", 15, &number));
	assert_false(patterns_match_cut(&patterns, "accel12_compute", 15, &number));
}

TEST(engine_time_of_clients)
{
	static const char *const amd =
		"drm-driver: amdgpu\ndrm-client-id:\t%d\ndrm-engine-gfx:\t%d ns\n"
		"drm-engine-capacity-dma:\t4\ndrm-engine-dma:\t%d ns";
	static const char *const xe = "drm-driver: xe\ndrm-client-id:\t%d\ndrm-cycles-rcs:\t%d\n"
				      "drm-total-cycles-rcs:\t%d";
	static const char *const mali = "drm-driver: a\ndrm-client-id:\t%d\ndrm-cycles-x:\t%d\n"
					"drm-maxfreq-x:\t%d MHz";
	const struct {
		int device;
		const char *format;
		int id, first, second, now_ns, absent_ns, expected_ns;
	} steps[] = {
		{ 0, amd, 1, 5000, 0, 1000, 0, -1 },
		{ 0, amd, 1, 5300, 800, 2000, 1000, 300 },
		{ 0, amd, 1, 5300, 800, 2000, 1000, 300 },
		{ 0, amd, 1, 5200, 800, 3000, 2000, 300 },
		{ 0, amd, 1, 5400, 800, 4000, 3000, 400 },
		{ 0, amd, 2, 50, 0, 4000, 3000, 450 },
		{ 0, amd, 3, 9999, 0, 4000, 3000, 450 },
		{ 0, amd, 1, 5400, 2400, 5000, 4000, 600 },
		{ 1, xe, 1, 10, 100, 1000, 0, -1 },
		{ 1, xe, 1, 60, 300, 2000, 1000, 250 },
		{ 2, mali, 1, 10, 500, 1000, 0, -1 },
		{ 2, mali, 1, 60, 500, 2000, 1000, 100 },
	};
	SCOPED(engine_times_deinit) struct engine_times times = { 0 };

	assert_true(engine_times_busy_ns(&times, &(struct engine_times){ 0 }, 0) < 0);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		AUTO_FREE char *text =
			xasprintf(steps[i].format, steps[i].id, steps[i].first, steps[i].second);

		engine_times_add(&times, steps[i].device, text, steps[i].now_ns,
				 steps[i].absent_ns);
		assert_int_equal((int)engine_times_busy_ns(&times, &(struct engine_times){ 0 },
							   steps[i].device),
				 steps[i].expected_ns);
	}
}

TEST(amds_gauge_comes_before_the_clients)
{
	put_two_amd();
	put("80", PCI "0000:22:00.0/gpu_busy_percent");
	put_link("/dev/zero", "proc/%d/fd/4", PID);
	put("pos: 0\ndrm-client-id: 1\ndrm-engine-gfx: 0 ns", "proc/%d/fdinfo/4", PID);
	look("amdgpu");
	device_users_get(&watch->users, PID, PID, (struct image_id){ 0 });
	device_watch_measure(watch, NS_PER_S, true);
	put("20", PCI "0000:22:00.0/gpu_busy_percent");
	device_watch_measure(watch, 2 * NS_PER_S, true);
	assert_int_equal(busy_meter_percent(&watch->busy, &(struct busy_meter){ 0 }, 1), 50);
	assert_true(busy_meter_percent(&watch->busy, &(struct busy_meter){ 0 }, 0) < 0);
}

#define IN_TREE(test) cmocka_unit_test_setup_teardown(test, tree_set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_TREE(nvidia),
		IN_TREE(a_new_device_renumbers_overlapping_builders),
		IN_TREE(interrupts_and_faults_need_their_frames),
		IN_TREE(an_interrupt_that_changes_hands),
		IN_TREE(amd),
		IN_TREE(kfd_knows_a_process_in_a_container_by_the_hosts_pid),
		IN_TREE(without_queues_rocms_first_mapping_tells_nothing),
		IN_TREE(a_mapping_call_does_not_outweigh_a_queue),
		IN_TREE(contexts_come_before_mappings),
		IN_TREE(an_answer_speaks_only_for_its_own_time),
		IN_TREE(a_process_with_too_many_descriptors_is_judged_by_its_mappings),
		IN_TREE(the_first_device_is_seen_without_its_uevent),
		IN_TREE(kernel_threads_count_if_they_serve_a_target),
		IN_TREE(a_process_is_judged_by_readings_on_both_sides),
		IN_TREE(a_sweep_reads_every_holder),
		IN_TREE(intel),
		IN_TREE(habana),
		IN_TREE(google),
		IN_TREE(neuron),
		IN_TREE(qualcomm_and_any_render_device),
		IN_TREE(no_only_device_where_the_bus_is_hidden),
		IN_TREE(amds_gauge_comes_before_the_clients),
		cmocka_unit_test(patterns_and_cut_names),
		cmocka_unit_test(engine_time_of_clients),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
