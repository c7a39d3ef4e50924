/* host LIBRARY ARGUMENT...: runs Ruby from a library that it opens, as a server's plugin does. */
#include <dlfcn.h>
#include <locale.h>
#include <stddef.h>

int main(int argc, char **argv)
{
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;

	if (!library)
		return 1;
	void (*init_stack)(void *) = dlsym(library, "ruby_init_stack");
	void (*init)(void) = dlsym(library, "ruby_init");
	void *(*options)(int, char **) = dlsym(library, "ruby_options");
	int (*run_node)(void *) = dlsym(library, "ruby_run_node");

	setlocale(LC_CTYPE, "");
	init_stack(&library);
	init();
	return run_node(options(argc - 1, argv + 1));
}
