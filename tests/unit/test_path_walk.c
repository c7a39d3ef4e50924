/* The stand-in for openat2() must open what the kernel's own would. */
#include <errno.h>
#include <fcntl.h>

#include "os/open.h"
#include "tree.h"

static int open_root(void)
{
	AUTO_FREE char *path = xasprintf("%s/root", tree_root);

	put("outside", "secret");
	put("inside", "root/secret");
	put("library", "root/usr/lib/libc.so");
	put_link("usr/lib", "root/lib");
	put_link("/secret", "root/usr/absolute");
	put_link("../../../../secret", "root/usr/climbing");
	put_link("../lib/../absolute", "root/usr/chained");
	put_link("loop", "root/loop");
	put_link(tree_root, "root/host");
	return open(path, O_PATH | O_CLOEXEC);
}

static char *text_at(int root_fd, const char *path)
{
	AUTO_CLOSE int fd = path_walk_in_root(root_fd, path, 0);
	AUTO_FREE char *link = fd_path(fd);

	assert_true(fd >= 0);
	return file_read_text(link);
}

static int failure_at(int root_fd, const char *path, int flags)
{
	AUTO_CLOSE int fd = path_walk_in_root(root_fd, path, flags);

	return fd < 0 ? errno : 0;
}

TEST(nothing_leads_out_of_the_root)
{
	static const char *const paths[] = {
		"/secret",	"../secret",	 "//usr/./../../secret",
		"usr/absolute", "/usr/climbing", "/usr/chained"
	};
	AUTO_CLOSE int root_fd = open_root();

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_made(text_at(root_fd, paths[i]), "inside\n");
	assert_made(text_at(root_fd, "/lib/libc.so"), "library\n");
	assert_int_equal(failure_at(root_fd, "/host/secret", 0), ENOENT);
}

TEST(failures_are_the_kernels)
{
	AUTO_CLOSE int root_fd = open_root();

	assert_int_equal(failure_at(root_fd, "/lib/", O_DIRECTORY), 0);
	assert_int_equal(failure_at(root_fd, "/", O_DIRECTORY), 0);
	assert_int_equal(failure_at(root_fd, "", 0), ENOENT);
	assert_int_equal(failure_at(root_fd, "/loop", 0), ELOOP);
	assert_int_equal(failure_at(root_fd, "/secret", O_DIRECTORY), ENOTDIR);
	assert_int_equal(failure_at(root_fd, "/secret/../secret", 0), ENOTDIR);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(nothing_leads_out_of_the_root, tree_set_up,
						tree_tear_down),
		cmocka_unit_test_setup_teardown(failures_are_the_kernels, tree_set_up,
						tree_tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
