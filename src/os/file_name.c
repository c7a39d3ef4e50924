#include "os/file_name.h"

#include <ctype.h>

char *file_name_claim(struct pool *taken, const char *text, const char *kept)
{
	AUTO_FREE char *plain = xstrdup(text);
	uint32_t before = pool_count(taken);

	for (char *at = plain; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(kept, *at) &&
		    (at == plain || !strchr("-.+", *at)))
			*at = '_';
	char *name = xstrdup(plain);

	for (unsigned copy = 2; pool_intern_text(taken, name) <= before; copy++) {
		free(name);
		name = xasprintf("%s.%u", plain, copy);
	}
	return name;
}
