#include "unit.h"

#include "source/bpf_checks.h"

TEST(kernels_that_bpf_can_lock_up)
{
	static const struct {
		const char *release, *other_texts;
		bool deadlocks;
	} kernels[] = {
		{ "5.18.19", "#1 SMP", false },
		{ "5.19.0-50-generic", "#50-Ubuntu SMP Ubuntu 5.19.0-50.50-generic 5.19.17", true },
		{ "6.0.18-300.fc37.x86_64", "#1 SMP PREEMPT_DYNAMIC", true },
		{ "6.1.35-61.105.amzn2023.x86_64", "#1 SMP PREEMPT_DYNAMIC", true },
		{ "6.1.36", "#1 SMP", false },
		{ "6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", true },
		{ "6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)", false },
		{ "6.1.0-rpi7-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1 (2023-11-24)",
		  false },
		{ "6.1.0-1036-oem", "#36-Ubuntu SMP Ubuntu 6.1.0-1036.36-oem 6.1.75", false },
		{ "6.1.0-custom", "#1 SMP gcc 16.1.99", true },
		{ "6.2.16-3-pve", "#1 SMP PREEMPT_DYNAMIC PVE 6.2.16-3", true },
		{ "6.3.9-arch1-1", "#1 SMP PREEMPT_DYNAMIC", true },
		{ "6.3.10", "#1 SMP", false },
		{ "6.10.2", "#1 SMP", false },
		{ "6.12.9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.12.9-1", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
		if (kernel_has_usercopy_deadlock(kernels[i].release, kernels[i].other_texts) !=
		    kernels[i].deadlocks)
			fail_msg("%s is misjudged", kernels[i].release);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_that_bpf_can_lock_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
