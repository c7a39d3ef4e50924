#!/usr/bin/env bash
# soak.sh CTPROF MINUTES: runs an agent among 5,000 short processes and 100 new binaries a minute,
# with a client that pulls. tools/bench runs it in a pid namespace of its own, beside chain.o.
set -eu
ctprof=$1 minutes=$2

fetch() {
	curl --silent --show-error --fail --noproxy '*' "$url$1"
}

# A third are deleted, a third replaced, and a third rewritten in place.
new_binary() {
	gcc chain.o -Wl,--build-id=uuid -o new
	rm -f deleted-*
	case $(($1 % 3)) in
	0) program=deleted-$1 && mv new "$program" ;;
	1) program=replaced && mv new "$program" ;;
	2) program=rewritten && cp new "$program" ;;
	esac
}

report() {
	fetch /metrics | awk -v minute="$1" -v processes="$2" '
		/^ctprof_lost_samples_total/ { lost += $NF }
		/^ctprof_incomplete_samples_total/ { incomplete += $NF }
		{ value[$1] = $NF }
		END { printf "%6d %9d %6.1f %11d %5.1f %8.1f %8d %10d %4d\n", minute, processes,
			value["process_resident_memory_bytes"] / 2^20, value["process_open_fds"],
			value["process_cpu_seconds_total"], value["ctprof_naming_cpu_seconds_total"],
			value["ctprof_samples_total"], incomplete, lost }'
}

round=0 processes=0 next=1
: >log
"$ctprof" agent --dir windows --interval 10s --retain 5m --listen 0 --no-auth 2>log &
until url=$(grep -o 'http://.*' log); do sleep 0.1; done
echo "minute processes    MiB descriptors cpu_s naming_s  samples incomplete lost"
SECONDS=0
while ((next <= minutes)); do
	new_binary $((++round))
	for _ in {1..50}; do "./$program" 0.002 >/dev/null; done
	processes=$((processes + 50))
	((round % 20)) || fetch "/debug/pprof/profile?seconds=2&hz=$((100 + round % 900))" >/dev/null &
	((round % 100)) || fetch "/history?from=2m" >/dev/null
	while ((round * 60 > (SECONDS + 1) * 100)); do sleep 0.1; done
	if ((round % 100 == 0)); then
		sleep 3
		report $((next++)) $processes
	fi
done
kill %1
wait
cat log
