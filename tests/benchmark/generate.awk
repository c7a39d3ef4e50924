# Prints a profile of `samples` samples in `format`: 16 threads at 1 kHz, on a call tree with one
# node for every 10 samples. Its stacks are 21 frames deep on average, in 5,000 functions.
function frame(n) { return sprintf("\t%x f%d+0x1 (/bin/app)\n", 16 * name[n], name[n]) }
BEGIN {
	srand(1)
	nodes = samples / 10
	for (n = 1; n <= nodes; n++) {
		parent[n] = n <= 12 ? n - 1 : 12 + int(rand() * (n - 12))
		name[n] = int(rand() * 5000)
		stack[n] = format == "perf-script" ? frame(n) stack[parent[n]] \
			: stack[parent[n]] (n > 1 ? ";" : "") "f" name[n]
	}
	if (format == "cpuprofile") {
		printf "{\"nodes\":["
		for (n = 1; n <= nodes; n++)
			printf "%s{\"id\":%d%s,\"callFrame\":{\"functionName\":\"f%d\"}}",
				(n > 1 ? "," : ""), n, (n > 1 ? ",\"parent\":" parent[n] : ""), name[n]
		printf "],\"startTime\":1,\"samples\":[1"
		for (i = 1; i < samples; i++) printf ",%d", 1 + rand() * nodes
		printf "],\"timeDeltas\":[62"
		for (i = 1; i < samples; i++) printf ",62"
		print "]}"
		exit
	}
	for (i = 0; i < samples; i++) {
		n = 1 + int(rand() * nodes)
		if (format == "folded")
			print stack[n], 1
		else if (format == "trace")
			printf "%s{\"ph\":\"X\",\"name\":\"f%d\",\"pid\":1,\"tid\":%d,\"ts\":%d,\"dur\":9}%s\n",
				(i ? "," : "["), name[n], i % 16, 62 * i, (i + 1 < samples ? "" : "]")
		else
			printf "app 1/%d [%03d] %.6f: 1000000 cpu-clock:\n%s\n",
				1 + i % 16, i % 16, 100 + i / 16000, stack[n]
	}
}
