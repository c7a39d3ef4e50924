#include "os/caller.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/parse.h"

struct identity {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int group_count;
};

static struct {
	bool looked_up, under_sudo;
	struct identity user, root;
	char *name, *home;
} caller;

static __thread bool rights_taken;

static void look_up_account(void)
{
	const struct passwd *account = getpwuid(caller.user.uid);

	caller.user.groups = xcalloc(NGROUPS_MAX, sizeof(gid_t));
	caller.user.groups[0] = caller.user.gid;
	caller.user.group_count = 1;
	if (!account)
		return;
	caller.name = xstrdup(account->pw_name);
	caller.home = xstrdup(account->pw_dir);
	int count = NGROUPS_MAX;

	if (getgrouplist(caller.name, caller.user.gid, caller.user.groups, &count) > 0)
		caller.user.group_count = count;
}

static bool under_sudo(void)
{
	uint64_t uid, gid;

	if (caller.looked_up)
		return caller.under_sudo;
	caller.looked_up = true;
	if (geteuid() != 0 || !parse_number(getenv("SUDO_UID") ?: "", 1, UINT32_MAX - 1, &uid))
		return false;
	if (!parse_number(getenv("SUDO_GID") ?: "", 0, UINT32_MAX - 1, &gid))
		gid = uid;
	caller.user = (struct identity){ .uid = uid, .gid = gid };
	look_up_account();
	caller.root = (struct identity){ .gid = getegid() };
	caller.root.groups = xcalloc(NGROUPS_MAX, sizeof(gid_t));
	caller.root.group_count = getgroups(NGROUPS_MAX, caller.root.groups);
	caller.under_sudo = true;
	return true;
}

void caller_forget(void)
{
	caller.looked_up = true;
	caller.under_sudo = false;
}

uid_t caller_uid(void)
{
	return under_sudo() ? caller.user.uid : geteuid();
}

const char *caller_home(void)
{
	return under_sudo() ? caller.home : getenv("HOME");
}

static void use_for_files(const struct identity *identity)
{
	int saved = errno;

	/* The C library's setgroups() would change every thread. */
	syscall(SYS_setgroups, identity->group_count, identity->groups);
	setfsgid(identity->gid);
	setfsuid(identity->uid);
	errno = saved;
}

bool caller_rights_begin(void)
{
	if (!under_sudo() || rights_taken)
		return false;
	use_for_files(&caller.user);
	rights_taken = true;
	return true;
}

void caller_rights_end(const bool *began)
{
	if (*began) {
		use_for_files(&caller.root);
		rights_taken = false;
	}
}

int caller_become(void)
{
	const struct identity *user = &caller.user;

	if (!under_sudo())
		return 0;
	if (setgroups(user->group_count, user->groups) < 0 ||
	    setresgid(user->gid, user->gid, user->gid) < 0 ||
	    setresuid(user->uid, user->uid, user->uid) < 0)
		return -errno;
	if (caller.name) {
		setenv("HOME", caller.home, 1);
		setenv("USER", caller.name, 1);
		setenv("LOGNAME", caller.name, 1);
	}
	return 0;
}
