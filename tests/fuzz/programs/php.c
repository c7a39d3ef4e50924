/* Just what PHP is known by. */
const char php_header[] = "X-Powered-By: PHP/8.3.0 and the rest";
char executor_globals[1024] = { 1 };

void execute_ex(void)
{
}
