#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "shim/cuda/cuda.h"

struct cupti_functions cupti;
struct driver_functions driver;

static const char *const versions[] = { "13", "12", "11.8" };

/* From the folder of libcudart: in the same wheel or toolkit, in the next wheel, in the extras. */
static const char *const near_runtime[] = { "", "../../cuda_cupti/lib/", "../extras/CUPTI/lib64/",
					    "../../../extras/CUPTI/lib64/" };
static const char *const elsewhere[] = { "", "/usr/local/cuda/lib64/",
					 "/usr/local/cuda/extras/CUPTI/lib64/" };

struct mapped {
	char cupti[PATH_MAX], runtime[PATH_MAX];
};

struct attempt {
	void **subscriber;
	api_callback *callback;
	enum api_state state;
	int error;
};

/* A wheel may have put a hash after the stem. */
static bool is_library(const char *path, const char *stem)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	size_t length = strlen(stem);

	return strncmp(name, stem, length) == 0 && (name[length] == '.' || name[length] == '-');
}

static int note_mapped(struct dl_phdr_info *info, size_t size, void *data)
{
	struct mapped *mapped = data;

	(void)size;
	if (!*mapped->cupti && is_library(info->dlpi_name, "libcupti"))
		snprintf(mapped->cupti, PATH_MAX, "%s", info->dlpi_name);
	if (!*mapped->runtime && is_library(info->dlpi_name, "libcudart"))
		snprintf(mapped->runtime, PATH_MAX, "%s", info->dlpi_name);
	return 0;
}

static bool find_cupti_functions(void *library)
{
	int missing = 0;

#define FIND_IN_CUPTI(name, ...) missing += !(cupti.name = dlsym(library, "cupti" #name));
	CUPTI_FUNCTIONS(FIND_IN_CUPTI)
	return !missing;
}

static void find_driver_functions(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	struct driver_functions found;
	int missing = 0;

	if (!library)
		return;
#define FIND_IN_DRIVER(name, ...) missing += !(found.name = dlsym(library, "cu" #name));
	DRIVER_FUNCTIONS(FIND_IN_DRIVER)
	if (!missing)
		driver = found;
}

/* Returns true if no other library should be tried. */
static bool try_library(const char *path, struct attempt *attempt)
{
	void *library = dlopen(path, RTLD_LAZY);
	uint32_t version = 0;

	if (!library)
		return false;
	bool is_whole = find_cupti_functions(library);
	int error = is_whole ? cupti.GetVersion(&version) : 0; /* 13.5 needs the driver even here */

	if (error || (version >= OLDEST_CUPTI && version < UNKNOWN_CUPTI)) {
		attempt->error =
			error ?: cupti.Subscribe(attempt->subscriber, attempt->callback, NULL);
		attempt->state = attempt->error == RESULT_TAKEN ? API_TAKEN : API_CALL_FAILED;
		if (!attempt->error)
			attempt->state = API_AWAKE;
		if (attempt->error != RESULT_TOO_NEW_FOR_DRIVER)
			return true;
	} else if (attempt->state == API_NO_LIBRARY) {
		attempt->error = version;
	}
	dlclose(library);
	return false;
}

static bool try_folder(const char *base, const char *folder, struct attempt *attempt)
{
	char path[PATH_MAX + 64];

	for (size_t i = 0; i < COUNT_OF(versions); i++) {
		snprintf(path, sizeof(path), "%s%slibcupti.so.%s", base, folder, versions[i]);
		if (try_library(path, attempt))
			return true;
	}
	return false;
}

static void try_all(struct attempt *attempt)
{
	static struct mapped mapped; /* too large for the stack of an unknown thread */

	*mapped.cupti = *mapped.runtime = '\0';
	dl_iterate_phdr(note_mapped, &mapped);
	if (*mapped.cupti) {
		try_library(mapped.cupti, attempt); /* a second copy would collide with it */
		return;
	}
	char *slash = strrchr(mapped.runtime, '/');

	for (size_t i = 0; slash && i < COUNT_OF(near_runtime); i++) {
		slash[1] = '\0';
		if (try_folder(mapped.runtime, near_runtime[i], attempt))
			return;
	}
	for (size_t i = 0; i < COUNT_OF(elsewhere); i++) {
		if (try_folder("", elsewhere[i], attempt))
			return;
	}
}

bool cupti_subscribe(void **subscriber, api_callback *callback)
{
	struct attempt attempt = { subscriber, callback, API_NO_LIBRARY, 0 };

	find_driver_functions();
	try_all(&attempt);
	dlerror(); /* the application's next call of it must not find our failures */
	if (attempt.state != API_AWAKE)
		channel_set_state(API_CUDA, attempt.state, attempt.error);
	return attempt.state == API_AWAKE;
}
