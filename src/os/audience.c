#include "os/audience.h"

#include <endian.h>
#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define MAX_ACL_ENTRIES 256

/* With an ACL, the mode's group bits are only a limit, and an entry can deny what they allow. */
static bool acl_shuts_out(const char *path, unsigned permission)
{
	struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[MAX_ACL_ENTRIES];
	} acl;
	ssize_t size = getxattr(path, ACL_ATTRIBUTE, &acl, sizeof(acl));

	if (size < (ssize_t)sizeof(acl.header))
		return size < 0 && errno == ERANGE;
	for (size_t i = 0; i < (size - sizeof(acl.header)) / sizeof(*acl.entries); i++)
		if (le16toh(acl.entries[i].e_tag) != ACL_OTHER &&
		    !(le16toh(acl.entries[i].e_perm) & permission))
			return true;
	return false;
}

struct audience audience_of(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
		return (struct audience){ 0 };
	bool is_folder = S_ISDIR(status.st_mode);
	mode_t needed = is_folder ? S_IXOTH : S_IROTH;
	mode_t bits = AUDIENCE_ALL.bits & (is_folder ? ~0U : status.st_mode | S_IXGRP | S_IXOTH);

	/* A mode such as 0604 shuts out a group, which no other file's mode can repeat. */
	if (!(status.st_mode & needed << 3) || acl_shuts_out(path, needed))
		return (struct audience){ 0 };
	return (struct audience){ status.st_mode & needed ? bits : bits & S_IRWXG, status.st_gid };
}

static bool is_one_group(struct audience audience)
{
	return audience.bits && !(audience.bits & S_IRWXO);
}

struct audience audience_common(struct audience a, struct audience b)
{
	if (is_one_group(a) && is_one_group(b) && a.group != b.group)
		return (struct audience){ 0 };
	return (struct audience){ a.bits & b.bits, is_one_group(a) ? a.group : b.group };
}

int audience_apply(struct audience audience, int fd, mode_t mode)
{
	AUTO_FREE char *path = fd_path(fd);
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	mode &= audience.bits | ~AUDIENCE_ALL.bits;
	if (is_one_group(audience) && (mode & S_IRWXG)) {
		/* A folder's default ACL would pass the group's bits on to those that it names. */
		bool has_acl = getxattr(path, ACL_ATTRIBUTE, NULL, 0) > 0;

		if ((has_acl && removexattr(path, ACL_ATTRIBUTE) < 0) ||
		    (status.st_gid != audience.group && chown(path, -1, audience.group) < 0))
			mode &= ~S_IRWXG;
	}
	return mode == (status.st_mode & ALLPERMS) || chmod(path, mode) == 0 ? 0 : -errno;
}
