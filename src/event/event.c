#include "event/event.h"

struct bytes sample_section(const struct sample_event *sample, uint32_t type)
{
	const uint8_t *all = sample->sections.data;

	for (size_t at = 0; at < sample->sections.size;) {
		const struct section *section = (const void *)(all + at);

		if (section->type == type)
			return (struct bytes){ (const uint8_t *)(section + 1), section->size };
		at += sizeof(uint64_t) * SECTION_WORDS(section->size);
	}
	return (struct bytes){ 0 };
}
