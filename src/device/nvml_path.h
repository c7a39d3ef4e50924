/* Finds the host's NVML for a ctprof that has none on its library path, as in a container. */
#pragma once

/*
 * The library of the running driver, under the root of pid 1; or NULL. The caller frees it. Ask
 * only if that is the host's pid 1: a container's could offer any code. `root` is as in struct
 * inventory.
 */
char *nvml_path_on_host(const char *root);
