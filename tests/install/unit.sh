# shellcheck shell=bash
# Sourced by the scripts that try ctprof-agent.service.
# shellcheck source=tests/install/checks.sh
. "$(dirname "$0")/checks.sh"
trap '[ $? -eq 0 ] || journalctl --no-pager -n 40 -u ctprof-agent' EXIT
cd /root || exit
export config=/etc/ctprof/agent.conf

property() {
	systemctl show --value -p "$1" ctprof-agent
}

set_in_unit() {
	mkdir -p /run/systemd/system/ctprof-agent.service.d
	printf '%s\n' '[Service]' "$@" >/run/systemd/system/ctprof-agent.service.d/checks.conf
	systemctl daemon-reload
}

# The perf sampler would hide what the unit denies to the BPF sampler.
uses_bpf() {
	# find fails where a descriptor is closed while it looks.
	has . < <(find "/proc/$(property MainPID)/fd" -lname 'anon_inode:bpf-prog' 2>/dev/null || true)
}
