#include "os/cpus.h"

#include "base/file.h"
#include "base/parse.h"

bool cpu_is_online(uint32_t cpu)
{
	AUTO_VEC vec_u32 online = { 0 };
	struct error err;

	return cpus_online(&online, &err) < 0 || vec_u32_has(&online, cpu);
}

int cpus_online(vec_u32 *cpus, struct error *err)
{
	static const char path[] = "/sys/devices/system/cpu/online";
	AUTO_FREE char *list = file_read_text(path);

	if (!list)
		return error_from_errno(err, "cannot read %s (is /sys mounted?)", path);
	list[strcspn(list, "\n")] = '\0';
	return parse_cpu_list(list, cpus) ? 0 : error_set(err, -EINVAL, "%s is no CPU list", path);
}
