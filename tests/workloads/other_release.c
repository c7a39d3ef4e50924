/* Preloaded, it has the kernel go by the release and version in RELEASE and VERSION. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
	int rc = (int)syscall(SYS_uname, name);

	snprintf(name->release, sizeof(name->release), "%s", getenv("RELEASE") ?: "");
	snprintf(name->version, sizeof(name->version), "%s", getenv("VERSION") ?: "");
	return rc;
}
