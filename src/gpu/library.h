/* The shim, which ctprof carries, as a file that a job can load. */
#pragma once

#include "base/error.h"

#define CUDA_VARIABLE "CUDA_INJECTION64_PATH"
#define OPENCL_VARIABLE "OPENCL_LAYERS"

#define CUDA_IS_UNTRIED                                                                            \
	"--gpu is untried with CUDA on real hardware. ctprof's tools/check-gpu tries it on yours."

/*
 * The installed one if that is ours, else a copy in a folder that only we and root can write in.
 * The caller frees it.
 */
int gpu_library_path(char **path, struct error *err);

/* Says so if the environment has another tool in the shim's place. */
void gpu_library_check_environment(void);

/* Sets the variables by which the drivers load it. Another tool's stay as they are. */
void gpu_library_export(const char *path);
