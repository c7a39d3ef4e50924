#!/usr/bin/env bash
# In a guest: the service on Debian's kernel, which guards perf events more than others do.
# shellcheck source=tests/install/unit.sh
. "$(dirname "$0")/unit.sh"

check_profiles() {
	await_windows 1
	has_workloads /var/lib/ctprof
	uses_bpf
}

uname -sr
dpkg -i /checks/*.deb >/dev/null
echo 'interval = 20s' >>$config
start_workloads
[ "$(</proc/sys/kernel/perf_event_paranoid)" = 3 ]
systemctl start ctprof-agent
check_profiles
systemctl stop ctprof-agent
ok "the agent names other users' stacks"

rm /var/lib/ctprof/*.pb.gz
set_in_unit CapabilityBoundingSet=~CAP_SYS_ADMIN AmbientCapabilities=~CAP_SYS_ADMIN Restart=no
systemctl start ctprof-agent
wait_until systemctl is-failed ctprof-agent
journalctl --output cat -n 4 -u ctprof-agent
ok "with perf_event_paranoid at 3, it needs CAP_SYS_ADMIN"

echo 2 >/proc/sys/kernel/perf_event_paranoid
systemctl start ctprof-agent
check_profiles
ok "at 2, it does not"
