#include "unit.h"

#include <string.h>

#include "runtime/program.h"

static void assert_program(const char *executable, const char *command, const char *expected)
{
	AUTO_FREE char *words = xstrdup(command);

	for (char *space = words; (space = strchr(space, ' '));)
		*space++ = 0;
	assert_made(program_in_arguments(executable, (struct bytes){ (const uint8_t *)words,
								     strlen(command) + 1 }),
		    expected);
}

TEST(an_interpreter_goes_by_what_it_runs)
{
	static const char *const cases[][3] = {
		{ "/usr/bin/python3.11", "python3 /srv/billing.py --port 80", "billing.py" },
		{ "/usr/bin/python3.11", "python -uB -X dev -W error train.py", "train.py" },
		{ "/usr/bin/python3.11", "python -m http.server 80", "http.server" },
		{ "/usr/bin/python3.11", "python -umcelery worker", "celery" },
		{ "/usr/bin/python3.11", "/venv/bin/python /venv/bin/gunicorn app", "gunicorn" },
		{ "/jdk/bin/java", "java -Xmx1g -Da=b -cp a.jar:b.jar org.Main x", "org.Main" },
		{ "/jdk/bin/java", "java -javaagent:a.jar -jar /opt/shop.jar", "shop.jar" },
		{ "/usr/bin/node", "node --max-old-space-size=99 -r a server.js", "server.js" },
		{ "/usr/bin/ruby3.1", "ruby -Ilib --yjit bin/rails s", "rails" },
		{ "/usr/bin/php8.2", "php -d a=b artisan queue", "artisan" },
		{ "/usr/bin/bash", "bash -eu -o pipefail ./backup.sh", "backup.sh" },
		{ "/usr/sbin/nginx (deleted)", "nginx -c my.conf", "nginx" },
		{ "/usr/bin/shred", "shred secret", "shred" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_program(cases[i][0], cases[i][1], cases[i][2]);
}

TEST(no_other_argument_is_kept)
{
	static const char *const cases[][2] = {
		{ "python3", "python3 -c secret" },
		{ "python3", "python3 -uc secret" },
		{ "python3", "python3 - secret" },
		{ "python3", "python3 --new secret a.py" },
		{ "python3", "python3 -W" },
		{ "python3", "worker: secret" },
		{ "python3", "python3" },
		{ "python3", "" },
		{ "bash", "bash -c secret" },
		{ "bash", "bash -s secret" },
		{ "node", "node -e secret" },
		{ "node", "node --eval=1 secret" },
		{ "node", "node --token secret a" },
		{ "perl", "perl -we secret" },
		{ "ruby", "ruby -e secret" },
		{ "php", "php -r secret" },
		{ "java", "java @options secret" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_program(cases[i][0], cases[i][1], cases[i][0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_interpreter_goes_by_what_it_runs),
		cmocka_unit_test(no_other_argument_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
