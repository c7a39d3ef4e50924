# A trace of about `megabytes`, as torch.profiler writes it with stacks and shapes. Each operator runs
# under six Python calls and launches one kernel, and the GPU waits for every launch.
function slice(category, name, pid, tid, start, span, arguments) {
	emit(sprintf("{\n    \"ph\": \"X\", \"cat\": \"%s\", \"name\": \"%s\", \"pid\": %d, \"tid\": %d,\n" \
		"    \"ts\": %.3f, \"dur\": %.3f,\n    \"args\": {\n      %s\n    }\n  }",
		category, name, pid, tid, 1419247000000.125 + start, span, arguments))
}

function flow(phase, id, pid, tid, start) {
	emit(sprintf("{\n    \"ph\": \"%s\", \"id\": %d, \"pid\": %d, \"tid\": %d, \"ts\": %.3f,\n" \
		"    \"cat\": \"ac2g\", \"name\": \"ac2g\"\n  }", phase, id, pid, tid, 1419247000000.125 + start))
}

function emit(text) {
	printf "%s\n  %s", events++ ? "," : "", text
	size += length(text) + 4
}

BEGIN {
	printf "{\"deviceProperties\": [{\"id\": 0, \"name\": \"A GPU\"}], \"traceEvents\": ["
	for (n = 1; size < megabytes * 1e6; n++) {
		now = n * 50
		for (depth = 0; depth < 6; depth++)
			slice("python_function", sprintf("torch/nn/modules/module.py(%d): forward_%d", n % 500, depth),
				900, 900, now + depth, 40 - 2 * depth,
				sprintf("\"Python parent id\": %d, \"Python id\": %d, \"Ev Idx\": %d", events - 1, events, events))
		slice("cpu_op", "aten::op" n % 50, 900, 900, now + 10, 20,
			sprintf("\"External id\": %d, \"Input type\": [\"float\", \"float\", \"Scalar\"], " \
				"\"Input Strides\": [[%d, 1], [1, 4096], []], \"Input Dims\": [[512, %d], [4096, 4096], []]", n, n, n))
		slice("cuda_runtime", "cudaLaunchKernel", 900, 900, now + 15, 5,
			sprintf("\"External id\": %d, \"cbid\": 211, \"correlation\": %d", n, n))
		flow("s", n, 900, 900, now + 15)
		slice("kernel", sprintf("void at::native::vectorized_elementwise_kernel<4, at::native::Functor%d<float>, " \
			"std::array<char*, 3ul> >(int, std::array<char*, 3ul>)", n % 100), 0, 7, now + 22, 20,
			sprintf("\"External id\": %d, \"queued\": 0, \"device\": 0, \"context\": 1, \"stream\": 7, " \
				"\"correlation\": %d, \"registers per thread\": 32, \"shared memory\": 0, \"blocks per SM\": 1.5, " \
				"\"warps per SM\": 6, \"grid\": [198, 1, 1], \"block\": [128, 1, 1]", n, n))
		flow("f", n, 0, 7, now + 22)
	}
	print "\n]}"
	print events, "events,", n - 1, "kernels" >"/dev/stderr"
}
