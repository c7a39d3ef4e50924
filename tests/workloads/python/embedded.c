/* A program with Python inside. It uses data of the library, which the linker copies into it. */
#include <dlfcn.h>
#include <stdio.h>

extern char PyCode_Type[], _PyRuntime[]; /* NOLINT(bugprone-reserved-identifier) */
int Py_BytesMain(int count, char **words);

int main(int count, char **words)
{
	Dl_info home;

	if (!dladdr(PyCode_Type, &home) || !dladdr(_PyRuntime, &home))
		return 1;
	puts(home.dli_fname);
	return Py_BytesMain(count, words);
}
