/* Loads two interpreters, and runs one: INDEX [PYTHON'S ARGUMENTS...] */
#include <dlfcn.h>

int main(int count, char **words)
{
	void *libraries[] = { dlopen("./libpython-a.so", RTLD_NOW),
			      dlopen("./libpython-b.so", RTLD_NOW) };
	int (*python)(int, char **) = dlsym(libraries[words[1][0] == '1'], "Py_BytesMain");

	words[1] = words[0];
	return python ? python(count - 1, words + 1) : 1;
}
