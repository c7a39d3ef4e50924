#include "unit.h"

#include "base/clock.h"
#include "sampler/bpf/checks.h"
#include "sampler/jitter.h"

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

/* As the kernel's timer, whose first tick comes a whole period after a restart. */
TEST(a_jittered_clock_keeps_its_rate_and_has_no_phase)
{
	enum {
		PHASES = 10
	};
	struct jitter jitter = { .nominal_ns = NS_PER_S / 49 };
	uint64_t now_ns = 0, ticks = 0, by_phase[PHASES] = { 0 }, seed = 1;

	for (int stretch = 0; stretch < 1000; stretch++) {
		jitter_advance(&jitter, now_ns, 8);
		uint64_t end_ns = jitter.ends_ns + next_random(&seed) % NS_PER_MS;

		while ((now_ns += jitter.period_ns) <= end_ns) {
			by_phase[now_ns % jitter.nominal_ns * PHASES / jitter.nominal_ns]++;
			ticks++;
		}
		now_ns = end_ns;
		assert_in_range(ticks, now_ns / jitter.nominal_ns - 2,
				now_ns / jitter.nominal_ns + 2);
	}
	for (int phase = 0; phase < PHASES; phase++)
		assert_in_range(by_phase[phase] * PHASES, ticks * 0.95, ticks * 1.05);
}

TEST(a_fixed_period_stays_clear_of_round_ones)
{
	static const uint64_t rates[] = { 19, 49, 97, 99, 100, 199, 249, 499, 997, 999, 1000 };

	for (size_t i = 0; i < 100 * ARRAY_SIZE(rates); i++) {
		uint64_t nominal_ns = NS_PER_S / rates[i % ARRAY_SIZE(rates)];
		uint64_t period_ns = jitter_fixed_period(nominal_ns);

		assert_in_range(period_ns, nominal_ns * 0.95, nominal_ns * 0.991);
		assert_in_range(period_ns % NS_PER_MS, NS_PER_MS * 0.009, NS_PER_MS * 0.991);
		assert_not_in_range(period_ns, 9.91 * NS_PER_MS, 10.09 * NS_PER_MS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_that_bpf_can_lock_up),
		cmocka_unit_test(a_jittered_clock_keeps_its_rate_and_has_no_phase),
		cmocka_unit_test(a_fixed_period_stays_clear_of_round_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
