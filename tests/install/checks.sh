# shellcheck shell=bash
# Sourced by the scripts that run inside a fresh root or a guest.
set -Eeuo pipefail
trap 'echo "FAILED: ${BASH_SOURCE[0]##*/}, line $LINENO: $BASH_COMMAND" >&2' ERR

ok() {
	echo "ok: $*"
}

fails() {
	! "$@"
}

# has PATTERN: unlike grep -q it reads to the end, which spares the writer a SIGPIPE.
has() {
	grep -E -- "$1" >/dev/null
}

wait_until() {
	local deadline=$((SECONDS + 900))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2 && return 1; }
		sleep 3
	done
}

windows() {
	find /var/lib/ctprof -name '*.pb.gz' | wc -l
}

has_windows() {
	[ "$(windows)" -ge "$1" ]
}

await_windows() {
	wait_until has_windows $(($(windows) + $1))
}

# all_stacks LEAF STACK: folded stacks come on stdin. At least 10 samples match the pattern LEAF, and
# each of them matches STACK and reaches its root.
all_stacks() {
	awk -v leaf="$1" -v stack="$2" '
		$0 !~ leaf { next }
		{ total += $NF }
		$0 !~ stack || /\[incomplete/ { wrong += $NF; print "wrong: " $0 }
		END {
			printf "    %d of %d stacks are whole and named\n", total - wrong, total
			exit wrong || total < 10
		}'
}

# A slow guest may have no time for the inlined calls.
has_chain() {
	all_stacks ';inner' ';_start;.*;main;outer;middle;inner'
}

# folded FILE_OR_FILTER...
folded() {
	ctprof convert "$@" --to folded -o - 2>/dev/null
}

# Each is another user's, in a service of its own, and out of reach in another way.
start_workloads() {
	useradd --create-home worker
	chmod 700 /home/worker
	install -o worker -m 700 /checks/stripped /home/worker/private
	install -o worker -m 600 /checks/chain.debug /home/worker
	install -o worker -m 700 /checks/chain /home/worker/deleted
	local run=(systemd-run --quiet --service-type=exec --slice=work -p CPUQuota=10%)
	"${run[@]}" --unit=private -p User=worker /home/worker/private 9999
	"${run[@]}" --unit=deleted -p User=worker /home/worker/deleted 9999
	"${run[@]}" --unit=contained -p DynamicUser=yes -p BindReadOnlyPaths=/checks/chain:/tmp/contained \
		env /tmp/contained 9999
	"${run[@]}" --unit=kernel -p User=worker dd if=/dev/zero of=/dev/null bs=1M
	rm /home/worker/deleted
	wait_until grep -x contained "/proc/$(systemctl show --value -p MainPID contained)/comm"
}

# has_workloads FILE_OR_FILTER...: their stacks are whole and named, and have the right cgroup.
has_workloads() {
	local name
	for name in private deleted contained; do
		folded "$@" --label "cgroup=/work.slice/$name.service" | has_chain
	done
	folded "$@" --label cgroup=/work.slice/kernel.service |
		all_stacks 'read_zero' '__libc_start_main.*;do_syscall_64.*;vfs_read.*;read_zero'
}
