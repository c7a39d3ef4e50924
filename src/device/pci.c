#include "device/pci.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/file.h"
#include "device/sysfs.h"

/* The first match counts. A row without a model stands for many, which pci.ids names. */
static const struct kind {
	const char *identity, *vendor, *model;
} accelerators[] = {
	{ "10de:*/030[02]", "NVIDIA", NULL },
	{ "1002:*/03[08]0", "AMD", NULL },
	{ "1002:*/1200", "AMD", NULL },
	{ "1022:1502/*", "AMD", "XDNA NPU" },
	{ "1022:17f[0-3]/*", "AMD", "XDNA NPU" },
	{ "1022:1b0[a-c]/*", "AMD", "XDNA NPU" },
	{ "8086:*/03??", "Intel", NULL },
	{ "8086:[7a]d1d/*", "Intel", "NPU" },
	{ "8086:643e/*", "Intel", "NPU" },
	{ "8086:b03e/*", "Intel", "NPU" },
	{ "1da3:10[01]0/*", "Habana", "Gaudi" },
	{ "1da3:1020/*", "Habana", "Gaudi2" },
	{ "1da3:106[03]/*", "Habana", "Gaudi3" },
	{ "17cb:a080/*", "Qualcomm", "Cloud AI 80" },
	{ "17cb:a100/*", "Qualcomm", "Cloud AI 100" },
	{ "17cb:a110/*", "Qualcomm", "Cloud AI 200" },
	{ "1ae0:0027/004e/*", "Google", "TPU v2" },
	{ "1ae0:0027/004f/*", "Google", "TPU v3" },
	{ "1ae0:0027/*", "Google", "TPU" },
	{ "1ae0:005e/*", "Google", "TPU v4" },
	{ "1ae0:0062/*", "Google", "TPU v5p" },
	{ "1ae0:0063/*", "Google", "TPU v5e" },
	{ "1ae0:006f/*", "Google", "TPU v6e" },
	{ "1ae0:0076/*", "Google", "TPU 7x" },
	{ "1ac1:089a/*", "Google", "Coral Edge TPU" },
	{ "1d0f:706[4-7]/*", "AWS", "Inferentia" },
	{ "1d0f:7264/*", "AWS", "Inferentia2" },
	{ "1d0f:7164/*", "AWS", "Trainium" },
	{ "1d0f:7364/*", "AWS", "Trainium2" },
	{ "1d0f:756[45]/*", "AWS", "Trainium3" },
	{ "1af4:1050/*", "Virtio", "GPU" },
	{ "*/1200", "Accelerator", NULL },
};

/* The displays of ASPEED, Matrox, Huawei and ATI BMCs; then sound, and bridges such as NVSwitch. */
static const char *const excluded[] = {
	"1a03:2000/*", "102b:0522/*", "102b:053[2468]/*", "19e5:1711/*",
	"1002:515e/*", "*/0403",      "*/06??",
};

uint64_t pci_parse_address(const char *text)
{
	unsigned long parts[4];

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		char *end;

		parts[i] = strtoul(text, &end, 16);
		if (!isxdigit((unsigned char)*text) || *end != "::."[i])
			return NO_PCI_ADDRESS;
		text = end + 1;
	}
	return pci_address(parts[0], parts[1], parts[2], parts[3]);
}

struct pci_identity pci_identify(const char *folder)
{
	struct pci_identity identity;

	snprintf(identity.text, sizeof(identity.text), "%04x:%04x/%04x/%04x",
		 (uint16_t)sysfs_number(folder, "vendor", 16, 0),
		 (uint16_t)sysfs_number(folder, "device", 16, 0),
		 (uint16_t)sysfs_number(folder, "subsystem_device", 16, 0),
		 (uint16_t)(sysfs_number(folder, "class", 16, 0) >> 8));
	return identity;
}

static const struct kind *find_kind(const struct pci_identity *identity)
{
	for (size_t i = 0; i < ARRAY_SIZE(accelerators); i++)
		if (fnmatch(accelerators[i].identity, identity->text, 0) == 0)
			return &accelerators[i];
	return NULL;
}

bool pci_is_excluded(const struct pci_identity *identity)
{
	for (size_t i = 0; i < ARRAY_SIZE(excluded); i++)
		if (fnmatch(excluded[i], identity->text, 0) == 0)
			return true;
	return false;
}

bool pci_is_accelerator(const struct pci_identity *identity)
{
	return find_kind(identity) && !pci_is_excluded(identity);
}

/* In pci.ids, a vendor's line is followed by those of its devices, each after one tab. */
static char *look_up_name(const struct pci_identity *identity)
{
	AUTO(fclose)
	FILE *file =
		fopen("/usr/share/misc/pci.ids", "re") ?: fopen("/usr/share/hwdata/pci.ids", "re");
	bool in_vendor = false;
	char line[512];

	while (file && fgets(line, sizeof(line), file)) {
		if (isxdigit((unsigned char)line[0]))
			in_vendor = !strncmp(line, identity->text, 4);
		else if (in_vendor && line[0] == '\t' && !strncmp(line + 1, identity->text + 5, 4))
			return xstrdup(text_trim(line + 5));
	}
	return NULL;
}

char *pci_model(const struct pci_identity *identity)
{
	const struct kind *kind = find_kind(identity);

	if (kind && kind->model)
		return xasprintf("%s %s", kind->vendor, kind->model);
	AUTO_FREE char *name = look_up_name(identity) ?: xstrndup(identity->text, PCI_IDS_LENGTH);

	return xasprintf("%s %s", kind ? kind->vendor : "PCI", name);
}

void pci_list_irqs(const char *root, const char *folder, vec_u32 *irqs)
{
	SCOPED(text_list_deinit) text_list vectors = { 0 };

	sysfs_list(folder, "msi_irqs/*", &vectors);
	vec_for_each(path, &vectors)
		vec_push(irqs, strtoul(path_base(*path), NULL, 10));
	long line = vectors.count ? 0 : sysfs_number(folder, "irq", 10, 0);

	if (line <= 0)
		return;
	/* Every function has a line, used or not, and several may share one. */
	AUTO_FREE char *about = xasprintf("%s/sys/kernel/irq/%ld", root, line);
	AUTO_FREE char *handlers = sysfs_text(about, "actions");
	AUTO_FREE char *driver = sysfs_link_name(folder, "driver");

	if (handlers && driver && !strchr(handlers, ',') &&
	    (strstr(handlers, driver) || strstr(handlers, path_base(folder))))
		vec_push(irqs, line);
}
