#include "web/assets.h"

#include <string.h>

#define ASSET(stem, extension, path)                                                               \
	__asm__(".pushsection .rodata\n"                                                           \
		"asset_" #stem "_" #extension ": .incbin \"" path "\"\n"                           \
		".byte 0\n"                                                                        \
		".popsection");                                                                    \
	extern const char asset_##stem##_##extension[] __attribute__((visibility("hidden")));
#include "assets.inc"
#undef ASSET

#define ASSET(stem, extension, path) { #stem "." #extension, asset_##stem##_##extension },

const struct asset assets[] = {
#include "assets.inc"
	{ 0 },
};

const struct asset *asset_find(const char *name)
{
	for (const struct asset *asset = assets; asset->name; asset++)
		if (!strcmp(name, asset->name))
			return asset;
	return NULL;
}
