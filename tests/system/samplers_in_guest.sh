#!/usr/bin/env bash
# samplers_in_guest.sh CTPROF CHAIN PRESSURE throttle|settings TIMERS: run by samplers_on_kernel.py.
set -eux
cp "$1" /run/ctprof
cp "$2" /run/chain
cp "$2" /run/bystander
cp "$3" /run/pressure
cp "$5" /run/timers
here=$PWD
cd /run
chmod 777 .
trap 'cp ./*.log ./*.json ./*.pb.gz "$here"' EXIT
nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
as=()

# record NAME OPTION...
record() {
	"${as[@]}" ./ctprof record -o "$1.pb.gz" --stats "$1.json" --no-symbolize "${@:2}" >"$1.out.log" 2>"$1.log"
}

await_sampling() {
	until grep -qsx ctprof-sampling /proc/"$1"/task/*/comm; do sleep 0.05; done
}

# Down to one sample a tick. The kernel lowers this limit by itself when samples are slow.
if [ "$4" = throttle ]; then
	limit=/proc/sys/kernel/perf_event_max_sample_rate
	mkfifo -m 666 ask answer
	while read -r <ask; do echo 100 >"$limit" && echo >answer; done &
	throttled=(sh -c 'echo >ask; read -r _ <answer; exec ./chain 1')
	for sampler in bpf perf; do
		./ctprof record -o "$sampler-split.pb.gz" --sampler "$sampler" -F 199 -- \
			./timers split 2 $((1000000000 / 199)) >"$sampler-split.out.log" 2>"$sampler-split.log"
		record "$sampler" --sampler "$sampler" -- "${throttled[@]}"
		echo 100000 >"$limit"
	done
	echo 1 >/proc/sys/kernel/perf_event_paranoid
	as=("${nobody[@]}")
	record per-thread -- "${throttled[@]}"
	exit
fi

# With its controller in v1, perf cannot select a cgroup of v2. One of the CPUs comes late.
mkdir v1 /sys/fs/cgroup/chosen
mount -t cgroup -o perf_event none v1
echo 0 >/sys/devices/system/cpu/cpu1/online
./bystander 60 &
bystander=$!
./ctprof record -o cgroup.pb.gz --no-symbolize --sampler perf -F 199 --timeline --cgroup chosen 2>cgroup.log &
tool=$!
await_sampling $tool
echo 1 >/sys/devices/system/cpu/cpu1/online
sh -c 'echo $$ >/sys/fs/cgroup/chosen/cgroup.procs; exec taskset -c 1 ./chain 1'
kill $tool $bystander
wait $tool

# More threads than the BPF sampler can follow.
sysctl -q kernel.pid_max=100000 kernel.threads-max=100000 vm.overcommit_memory=1
mkfifo go
./pressure idle_crowd 32868 <>go &
target=$!
./ctprof record -o crowd.pb.gz --stats crowd.json --no-symbolize -F 19 -t $target 2>crowd.log &
tool=$!
await_sampling $tool
echo >go
wait $target
wait $tool

# Debian's own level.
echo 3 >/proc/sys/kernel/perf_event_paranoid
"${nobody[@]}" ./ctprof record -- true 2>paranoid.log || true
"${nobody[@]}" --inh-caps=+bpf,+perfmon --ambient-caps=+bpf,+perfmon ./ctprof record -- true \
	2>capabilities.log || true
echo 1 >/proc/sys/kernel/perf_event_paranoid
"${nobody[@]}" ./ctprof record -o level-1.pb.gz --no-symbolize -- \
	dd if=/dev/zero of=/dev/null bs=1M count=200 2>level-1.log

mount -t securityfs none /sys/kernel/security
echo confidentiality >/sys/kernel/security/lockdown
./ctprof doctor --json >doctor.json
record lockdown -F 199 -- ./chain 0.3
