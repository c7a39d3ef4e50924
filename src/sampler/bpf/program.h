/* The generated skeleton of the BPF program, for the files that make up the BPF sampler. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* The analyzer takes it that nothing declared in a system header frees its argument. */
#ifdef __clang_analyzer__
void analyzer_release(void *memory);
#define bpf_object__destroy_skeleton analyzer_release
#endif
#include "sampler.skel.h"
