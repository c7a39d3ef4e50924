#include "device/drivers.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "os/caller.h"

#define MAX_FILE_SIZE (1 << 20)

#define HEX "[0-9a-f]"
#define NCCL_THREADS "NCCL *" /* only with NCCL_SET_THREAD_NAME=1 */
/* A wheel may add a hash to the name. Plugins such as libnccl-net are left out: RCCL has them. */
#define NCCL_LIBRARIES "libnccl.so*, libnccl-" HEX HEX HEX HEX "*"
#define RCCL_LIBRARIES "librccl*"
#define INTEL_LIBRARIES "libze_intel_gpu*, libigdrcl*, libigdgmm*, libdrm_intel*, iHD_drv_video*"

/* A driver with a DRM render node or an accel node needs no row, and gets one when it is met. */
static const struct {
	const char *name;
	const char *patterns[KEY_COUNT];
} built_in[] = {
	{
		"nvidia",
		{
			[KEY_SHARED_NODES] = "nvidiactl, nvidia-uvm*, nvidia-modeset",
			[KEY_MAJORS] = "nvidia*",
			[KEY_MODULES] = ("nvidia_uvm, nvidia_modeset, nvidia_drm, nvidia_peermem, "
					 "nvidia_fs"),
			/* The number in "UVM GPU1 BH" is a slot of UVM's own, and no device's. */
			[KEY_KERNEL_THREADS] = ("nvidia, nvidia-modeset/*, nv_queue, nv_open_q, "
						"nv_remove_numa_*, nv_mem_pool_scr*, UVM *, "
						"vidmem lazy fre*, irq/*-nvidia"),
			[KEY_LIBRARIES] = ("libcuda.so*, libnvidia-*, libnvcuvid*, libnvoptix*, "
					   "lib*_nvidia.so*, " NCCL_LIBRARIES),
			[KEY_THREADS] =
				("cuda-EvtHandlr, cuda" HEX HEX HEX HEX HEX HEX HEX HEX HEX HEX HEX
				 ", " NCCL_THREADS),
			[KEY_THREAD_LIBRARIES] = NCCL_LIBRARIES,
		},
	},
	{
		"amdgpu",
		{
			[KEY_SHARED_NODES] = "kfd",
			[KEY_MAJORS] = "kfd",
			[KEY_MODULES] = "amdkfd, amdkcl, amdttm, amd_sched, amdxcp",
			[KEY_KERNEL_THREADS] =
				("gfx, gfx_[0-9hl]*, comp_[0-9].*, sdma[0-9]*, vcn_*, "
				 "jpeg_dec*, uvd*, vce[0-9]*"),
			[KEY_WORKQUEUES] = ("amdgpu*, KFD IH, kfd_*, gfx_[0-9]*, comp_[0-9].*, "
					    "sdma[0-9]*, vcn_*, jpeg_dec*"),
			[KEY_LIBRARIES] =
				("libhsa-runtime64*, libhsakmt*, libamdhip64*, libamdocl64*, "
				 "libdrm_amdgpu*, libvulkan_radeon*, " RCCL_LIBRARIES),
			[KEY_THREADS] = NCCL_THREADS,
			[KEY_THREAD_LIBRARIES] = RCCL_LIBRARIES,
		},
	},
	{ "amdxdna", { [KEY_WORKQUEUES] = "xdna_*", [KEY_LIBRARIES] = "libxrt_*" } },
	{ "nouveau", { [KEY_WORKQUEUES] = "nouveau*", [KEY_LIBRARIES] = "lib*_nouveau*" } },
	{ "i915", { [KEY_WORKQUEUES] = "i915*", [KEY_LIBRARIES] = INTEL_LIBRARIES } },
	{ "xe", { [KEY_WORKQUEUES] = "xe-*", [KEY_LIBRARIES] = INTEL_LIBRARIES } },
	{
		"intel_vpu",
		{
			[KEY_KERNEL_THREADS] = "irq/*-intel_vpu",
			[KEY_LIBRARIES] = "libze_intel_vpu*, libze_intel_npu*",
		},
	},
	{
		"habanalabs",
		{
			[KEY_CLASSES] = "habanalabs",
			[KEY_WORKQUEUES] =
				"hl#-*, hl#_*, hl-free-jobs*, hl-events, hl-cs-completions",
			[KEY_LIBRARIES] = "libSynapse*, libhl-thunk*",
		},
	},
	{ "qaic", { [KEY_KERNEL_THREADS] = "irq/*-qaic*", [KEY_WORKQUEUES] = "qaic_*" } },
	{
		"tpu",
		{
			[KEY_PCI_IDS] = ("1ae0:0027, 1ae0:005e, 1ae0:0062, 1ae0:0063, 1ae0:006f, "
					 "1ae0:0076"),
			[KEY_LIBRARIES] = "libtpu*",
		},
	},
	{
		"apex",
		{ [KEY_CLASSES] = "apex",
		  [KEY_MODULES] = "gasket",
		  [KEY_LIBRARIES] = "libedgetpu*" },
	},
	{
		"neuron",
		{
			[KEY_BOUND_AS] = "neuron-driver",
			[KEY_CLASSES] = "neuron_device",
			[KEY_KERNEL_THREADS] = "nd# reset, nd# metrics, neuron election",
			[KEY_LIBRARIES] = "libnrt.so*",
		},
	},
};

int drivers_find(const driver_table *drivers, const char *name)
{
	vec_for_each(driver, drivers)
		if (!strcmp(driver->name, name))
			return (int)(driver - drivers->items);
	return -1;
}

int drivers_match(const driver_table *drivers, enum driver_key key, const char *text)
{
	vec_for_each(driver, drivers)
		if (patterns_match(&driver->patterns[key], text, NULL))
			return (int)(driver - drivers->items);
	return -1;
}

int drivers_add(driver_table *drivers, const char *name)
{
	int index = drivers_find(drivers, name);

	if (index >= 0 || drivers->count == MAX_DRIVERS)
		return index;
	struct driver driver = { .name = xstrdup(name) };

	patterns_add(&driver.patterns[KEY_BOUND_AS], name);
	patterns_add(&driver.patterns[KEY_MODULES], name);
	vec_push(drivers, driver);
	return (int)drivers->count - 1;
}

static int add_from_file(driver_table *drivers, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t size = 0;
	AUTO_FREE char *text = fd < 0 ? NULL : file_read_fd(fd, MAX_FILE_SIZE, &size);

	if (!text)
		return error_from_errno(err, "cannot read %s", path);
	if (strlen(text) != size)
		return error_set(err, -EINVAL, "%s is not plain text. Save it as UTF-8", path);
	int rc = drivers_parse(drivers, text, err);

	return rc < 0 ? error_set(err, rc, "%s, %s", path, err->text) : 0;
}

int drivers_load(driver_table *drivers, const char *path, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(built_in); i++) {
		int index = drivers_add(drivers, built_in[i].name);

		for (int key = 0; key < KEY_COUNT; key++)
			patterns_add(&drivers->items[index].patterns[key],
				     built_in[i].patterns[key] ?: "");
	}
	if (!path) {
		int rc = add_from_file(drivers, DRIVERS_FILE, err);

		return rc == -ENOENT ? 0 : rc;
	}
	WITH_CALLER_RIGHTS;

	return add_from_file(drivers, path, err);
}

void drivers_deinit(driver_table *drivers)
{
	vec_for_each(driver, drivers) {
		free(driver->name);
		for (int key = 0; key < KEY_COUNT; key++)
			text_list_deinit(&driver->patterns[key]);
	}
	vec_free(drivers);
}
