#!/usr/bin/env bash
# in_guest.sh CTPROF WORKLOAD: makes the recordings that test_guest.py judges. Run by tools/vm.
set -eux
ctprof=$1 workload=$2
# Reading the second is a nap that starts no process, which would take most of an emulated CPU.
mkfifo /run/said /run/silent

# stop PID: until it is gone, it may hold the FIFO, and its end would end the next one's `read`.
stop() {
	kill "$1"
	wait "$1" || true
}

# start JOB...: replaces the running workload, and sets `job` to its pid.
start() {
	[ -z "${job:-}" ] || stop "$job" || true
	"$workload" 600 "$@" >/run/said &
	job=$!
	read -r </run/said
}

# record NAME OPTION...
record() {
	"$ctprof" record -F 499 -o "$1.pb.gz" "${@:2}" 2>"$1.log"
}

card() {
	echo /dev/dri/"$(basename /sys/bus/pci/devices/0000:00:"$1".0/drm/card*)"
}

vgem=/dev/dri/$(basename /sys/devices/*/vgem/drm/card*)
start version:"$(card 08)" feed:"$(card 09)" buffer:"$vgem" plain
record drm -p "$job" -d 6s

# The driver, its devices and their interrupts' threads all come during this one, and the device
# that is first on the bus comes last.
mknod /dev/nvidia0 c 195 0
mknod /dev/nvidia1 c 195 1
mknod /dev/nvidiactl c 195 255
start
echo none >/sys/bus/pci/devices/0000:00:0a.0/driver_override
record late -- bash -ec "
	insmod module/nvidia.ko
	sleep 1
	until grep -q '^State:.S' /proc/\$PPID/status; do sleep 0.1; done # ctprof has read the symbols
	$workload 1.5 interrupt:/dev/nvidia0 burn:/dev/nvidiactl
	sleep 1
	echo >/sys/bus/pci/devices/0000:00:0a.0/driver_override
	echo 0000:00:0a.0 >/sys/bus/pci/drivers/nvidia/bind
	$workload 1.5 interrupt:/dev/nvidia1"

start burn:/dev/nvidia0 touch:/dev/nvidia1 interrupt:/dev/nvidia0 work:/dev/nvidia1 plain
"$workload" 600 open:/dev/nvidia0 open:/dev/nvidia1 burn:/dev/nvidiactl library >/run/said &
other=$!
read -r </run/said
record host -a -d 6s
stop "$other"

# Another process keeps minor 0 busy.
start timer:/dev/nvidia1 kthread:/dev/nvidia1 nap:/dev/nvidia1 hang:/dev/nvidia1 nap:/dev/nvidiactl
"$workload" 600 interrupt:/dev/nvidia0 &
other=$!
record process -p "$job" -d 7s --off-cpu
record alone -p "$job" -d 1s --no-driver-threads
stop "$other"

start open:/dev/nvidia0 map:/dev/nvidia1 burn:/dev/nvidiactl library
NVML_OLD=1 LD_LIBRARY_PATH=. record mapped -p "$job" -d 2s

# A rank maps every GPU. It is pid 1 of a container, and this driver tells the host's pids.
start
unshare --pid --fork --mount-proc --kill-child \
	"$workload" 600 map:/dev/nvidia0 map:/dev/nvidia1 burn:/dev/nvidiactl >/run/said &
other=$!
read -r </run/said
read -r rank </proc/"$other"/task/"$other"/children || true
printf 'Compute 1 9 1\nCompute 0 9 9\nCompute 0 1 %s\n' "$rank" >contexts
NVML_DRIVER=535.54.03 LD_LIBRARY_PATH=. nsenter --target "$rank" --pid --mount --root --wd \
	"$ctprof" record -F 499 -o context.pb.gz -p 1 -d 12s 2>context.log
kill -KILL "$rank"
wait "$other" || true

start open:/dev/nvidia0 open:/dev/nvidia1 burn:/dev/nvidiactl
NVML_HANG=1 LD_LIBRARY_PATH=. record hung -p "$job" -d 1s

start stall:/dev/nvidia0 plain
sleep 2
timeout -s KILL 100 "$ctprof" record --off-cpu -p "$job" -d 500ms -o stalled.pb.gz 2>stalled.log

# An agent on the whole host. A CPU that it starts without comes, goes and comes again, and the
# clock is stepped.
await_window() {
	local files=(windows/*) before
	before=${#files[@]}
	while files=(windows/*) && ((${#files[@]} < before + 2)); do read -r -t 0.2 <>/run/silent || true; done
}
start burn:/dev/nvidia0
echo 0 >/sys/devices/system/cpu/cpu1/online
"$ctprof" agent --dir windows --interval 2s -F 99 --timeline --retain 1h 2>agent.log &
agent=$!
await_window
start
for name in first second; do
	echo 1 >/sys/devices/system/cpu/cpu1/online
	cp "$workload" "/run/$name"
	await_window
	taskset -c 1 "/run/$name" 1 plain
	echo 0 >/sys/devices/system/cpu/cpu1/online
done
echo 1 >/sys/devices/system/cpu/cpu1/online
tomorrow=$(date -u -d tomorrow +%Y%m%d)
date -s "+2 days"
# The next windows to be written may have begun before that.
until files=(windows/*) && [[ ${files[-1]##*-} > ${tomorrow}U ]]; do read -r -t 0.2 <>/run/silent || true; done
date -s "-2 days -8 seconds"
await_window
kill "$agent"
wait "$agent"

modprobe vfio-pci ids=1b36:0005
printf '[tpu]\npci-ids = 1b36:0005\n' >tpu.conf
"$ctprof" devices --json --drivers tpu.conf >devices.json
kill "$job"
