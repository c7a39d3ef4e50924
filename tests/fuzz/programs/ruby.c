/* Just what an interpreter is known by. */
const char ruby_version[] = "3.4.1";
const int ruby_patchlevel = 0;
unsigned long ruby_global_symbols[4] = { 246 };
_Thread_local void *ruby_current_ec;

__attribute__((visibility("protected"), noinline)) int vm_exec_core(void)
{
	return ruby_current_ec != 0;
}

int rb_id2name(void)
{
	return vm_exec_core() + 1;
}
