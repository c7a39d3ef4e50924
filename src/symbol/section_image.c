#include "symbol/section_image.h"

#include "base/memory.h"

void section_image_init(struct section_image *image, const GElf_Ehdr *original)
{
	*image = (struct section_image){ .header = *original };
	image->header.e_ident[EI_CLASS] = ELFCLASS64;
	image->header.e_phoff = image->header.e_phnum = 0;
	image->header.e_ehsize = sizeof(Elf64_Ehdr);
	image->header.e_shoff = offsetof(struct section_image, sections);
	image->header.e_shentsize = sizeof(Elf64_Shdr);
	image->header.e_shnum = ARRAY_SIZE(image->sections);
	image->header.e_shstrndx = 1;
	image->sections[1] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct section_image, names),
		.sh_size = sizeof(image->names),
	};
}

void section_image_add(struct section_image *image, size_t index, const char *name, uint64_t offset,
		       uint64_t size)
{
	snprintf(image->names[index + 1], IMAGE_NAME_SIZE, ".debug_%s", name);
	image->sections[index + 2] = (Elf64_Shdr){
		.sh_name = (index + 1) * IMAGE_NAME_SIZE,
		.sh_type = SHT_PROGBITS,
		.sh_offset = offset,
		.sh_size = size,
	};
}
