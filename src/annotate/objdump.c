#include "annotate/objdump.h"

#include <elf.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/name_patterns.h"
#include "base/file.h"
#include "os/child.h"
#include "symbol/worker/sandbox.h"

#define MAX_CPU_S 20
#define MAX_OUTPUT ((size_t)256 << 20)

static const struct architecture {
	uint16_t machine;
	const char *name, *cross_objdump, *branches;
} architectures[] = {
	{ EM_X86_64, "x86-64", "x86_64-linux-gnu-objdump", "call* j* bnd?call* bnd?j* loop*" },
	{ EM_AARCH64, "arm64", "aarch64-linux-gnu-objdump", "b?0x* bl?0x* b.* cb* tb[nz]*" },
};

/* The least that both objdumps take: LLVM's has no way to read bare bytes. */
struct wrapping {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[24];
};

static int wrap(uint16_t machine, uint64_t elf_vaddr, struct bytes code)
{
	struct wrapping wrapping = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_EXEC,
			    .e_machine = machine,
			    .e_version = EV_CURRENT,
			    .e_shoff = offsetof(struct wrapping, sections),
			    .e_ehsize = sizeof(Elf64_Ehdr),
			    .e_shentsize = sizeof(Elf64_Shdr),
			    .e_shnum = ARRAY_SIZE(wrapping.sections),
			    .e_shstrndx = 2 },
		.sections[1] = { .sh_name = 1,
				 .sh_type = SHT_PROGBITS,
				 .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
				 .sh_addr = elf_vaddr,
				 .sh_offset = sizeof(wrapping),
				 .sh_size = code.size },
		.sections[2] = { .sh_name = sizeof("\0.text"),
				 .sh_type = SHT_STRTAB,
				 .sh_offset = offsetof(struct wrapping, names),
				 .sh_size = sizeof(wrapping.names) },
		.names = "\0.text\0.shstrtab",
	};
	AUTO_CLOSE int fd = file_from_memory(&wrapping, sizeof(wrapping));

	if (fd < 0 || pwrite(fd, code.data, code.size, sizeof(wrapping)) != (ssize_t)code.size)
		return -1;
	return take_fd(&fd);
}

static int confine(void *code_fd)
{
	setrlimit(RLIMIT_CPU, &(struct rlimit){ MAX_CPU_S, MAX_CPU_S });
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MAX_OUTPUT, MAX_OUTPUT });
	return dup2(*(int *)code_fd, STDIN_FILENO) < 0 || sandbox_drop_privileges() < 0 ? -errno
											: 0;
}

/* NULL unless it ran and succeeded. */
static char *run(const char *program, int code_fd)
{
	char *const argv[] = { (char *)program,	  "-d", "-z", "--no-show-raw-insn",
			       "/proc/self/fd/0", NULL };
	AUTO_CLOSE int output_fd = file_from_memory("", 0);
	struct child_options options = { argv,
					 .as_root = true,
					 .is_daemon = true,
					 .messages_fd = output_fd,
					 .enter = confine,
					 .context = &code_fd };
	SCOPED(child_deinit) struct child child = { 0 };
	struct error unused;
	int status = -1;

	if (output_fd < 0 || child_prepare(&options, &child, &unused) < 0 ||
	    child_release(&child, &unused) < 0)
		return NULL;
	TEMP_FAILURE_RETRY(waitpid(child.pid, &status, 0));
	return status == 0 ? file_read_from_start(output_fd, MAX_OUTPUT, NULL) : NULL;
}

/* Without symbols, a comment or a name in brackets only repeats an address. */
static void tidy(char *text)
{
	char *out = text;

	for (const char *at = text; *at && *at != '<' && strncmp(at, "//", 2) != 0; at++)
		if (!strchr(" \t", *at))
			*out++ = *at;
		else if (out > text && out[-1] != ' ')
			*out++ = ' ';
	out[-(out > text && out[-1] == ' ')] = '\0';
}

static uint64_t target_of(const struct architecture *architecture, const char *text)
{
	const char *last = strrchr(text, ' ');
	char *end = NULL;
	uint64_t target = last && strncmp(last, " 0x", 3) == 0 ? strtoull(last, &end, 16) : 0;

	return target && !*end && !strstr(text, "# ") && name_matches(text, architecture->branches)
		       ? target
		       : 0;
}

static void parse(const struct architecture *architecture, uint64_t start, uint64_t end,
		  struct listing *listing)
{
	for (char *rest = listing->output, *line, *text; (line = strsep(&rest, "\n"));) {
		uint64_t elf_vaddr = strtoull(line, &text, 16);

		if (text == line || *text++ != ':' || elf_vaddr < start || elf_vaddr >= end)
			continue;
		tidy(text);
		vec_push(&listing->instructions,
			 (struct decoded){ elf_vaddr, target_of(architecture, text), text });
		start = elf_vaddr + 1;
	}
}

int objdump_decode(uint16_t machine, uint64_t elf_vaddr, struct bytes code, struct listing *listing,
		   struct error *err)
{
	const struct architecture *architecture = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(architectures); i++)
		architecture =
			architectures[i].machine == machine ? &architectures[i] : architecture;
	if (!architecture)
		return error_set(err, -ENOEXEC, "only x86-64 and arm64 code can be disassembled");
	const char *const programs[] = { architecture->cross_objdump, "objdump", "llvm-objdump" };
	AUTO_CLOSE int code_fd = wrap(machine, elf_vaddr, code);

	if (code_fd < 0)
		return error_from_errno(err, "cannot pass code to objdump");
	for (size_t i = 0; i < ARRAY_SIZE(programs) && !listing->instructions.count; i++) {
		free(listing->output);
		listing->output = run(programs[i], code_fd);
		parse(architecture, elf_vaddr, elf_vaddr + code.size, listing);
	}
	if (listing->instructions.count)
		return 0;
	return error_set(
		err, -ENOENT,
		"no objdump on PATH can disassemble %s code. Install binutils, or llvm for "
		"another architecture's",
		architecture->name);
}

void listing_deinit(struct listing *listing)
{
	vec_free(&listing->instructions);
	free(TAKE(listing->output));
}
