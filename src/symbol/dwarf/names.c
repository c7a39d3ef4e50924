#include "symbol/dwarf/names.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbol/demangle.h"

#define MAX_REFERENCES 16
#define MAX_SCOPES 64

void dwarf_names_deinit(struct dwarf_names *names)
{
	pool_deinit(&names->strings);
	intmap_deinit(&names->by_entry);
	vec_free(&names->functions);
}

static const char *keep(struct dwarf_names *names, const char *text)
{
	return pool_text(&names->strings, pool_intern_text(&names->strings, text));
}

static const char *text_of(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;

	return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

uint32_t dwarf_number(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &value) == 0 ? value
											  : 0;
}

const char *dwarf_names_path(struct dwarf_names *names, Dwarf_Die *unit, const char *file)
{
	const char *folder = text_of(unit, DW_AT_comp_dir);

	if (!file || !strcmp(file, "???"))
		return "";
	/* libdw has joined the two already where the file is in the unit's own folder. */
	if (file[0] == '/' || !folder || !*folder ||
	    (text_starts_with(file, folder) && file[strlen(folder)] == '/'))
		return keep(names, file);
	AUTO_FREE char *path =
		xasprintf("%s/%s", folder, text_starts_with(file, "./") ? file + 2 : file);

	return keep(names, path);
}

/* dwarf_decl_file() rejects file 0, which DWARF 5 uses for the unit's own source. */
const char *dwarf_names_file(struct dwarf_names *names, Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word index;
	Dwarf_Files *files;
	Dwarf_Die unit, skeleton;
	uint8_t unit_type;

	if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &index) != 0 ||
	    dwarf_cu_info(found.cu, NULL, &unit_type, &unit, &skeleton, NULL, NULL, NULL) != 0)
		return "";
	/* clang gives a split unit no file table of its own. */
	if (unit_type == DW_UT_split_compile && skeleton.addr)
		unit = skeleton;
	if (dwarf_getsrcfiles(&unit, &files, NULL) != 0)
		return "";
	return dwarf_names_path(names, &unit, dwarf_filesrc(files, index, NULL, NULL));
}

static bool follow(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;

	return dwarf_formref_die(dwarf_attr(die, attribute, &found), die) != NULL;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
	for (int i = 0; i < MAX_REFERENCES; i++)
		if (!follow(&die, DW_AT_abstract_origin) && !follow(&die, DW_AT_specification))
			break;
	return die;
}

/* Moves to the child that holds or is `target`. Entries have no link to their parent. */
static bool descend(Dwarf_Die *scope, const Dwarf_Die *target)
{
	Dwarf_Die next;

	if (dwarf_child(scope, scope) != 0)
		return false;
	while (scope->addr != target->addr && dwarf_siblingof(scope, &next) == 0 &&
	       next.addr <= target->addr)
		*scope = next;
	return scope->addr <= target->addr;
}

/* A lambda's type has no name. Its line keeps it apart from the others in its function. */
static char *unnamed_type(Dwarf_Die *type, Dwarf_Die *member)
{
	bool is_lambda =
		!strncmp(text_of(member, DW_AT_name) ?: "", "operator()", strlen("operator()"));
	uint32_t line =
		dwarf_number(type, DW_AT_decl_line) ?: dwarf_number(member, DW_AT_decl_line);

	return xasprintf("{%s:%u}", is_lambda ? "lambda" : "unnamed type", line);
}

/* NULL for a scope that is no part of a name. The caller frees it. */
static char *scope_name(Dwarf_Die *scope, Dwarf_Die *function)
{
	const char *name = dwarf_diename(scope);
	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
		return xstrdup(name ?: "(anonymous namespace)");
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return name ? xstrdup(name) : unnamed_type(scope, function);
	case DW_TAG_subprogram:
		return name ? xstrdup(name) : NULL;
	default:
		return NULL;
	}
}

static bool has_namespaces(Dwarf_Die *die)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;

	/* What dwz has moved to a partial unit has no language. */
	return language == -1 || language == DW_LANG_C_plus_plus || language == DW_LANG_Rust ||
	       language == DW_LANG_C_plus_plus_03 || language == DW_LANG_C_plus_plus_11 ||
	       language == DW_LANG_C_plus_plus_14;
}

/*
 * The names of the scopes around a declaration, each with "::"; NULL if it cannot be reached. They
 * go out only as far as a function that is declared elsewhere, as a method is in its class. Then
 * `*declaration` becomes that one's, and otherwise all zeros.
 */
static char *scopes_around(Dwarf_Die *declaration, Dwarf_Die *function)
{
	Dwarf_Die target = *declaration, scope;
	AUTO_FREE char *prefix = xstrdup("");

	*declaration = (Dwarf_Die){ 0 };
	if (!dwarf_diecu(&target, &scope, NULL, NULL))
		return NULL;
	for (int i = 0; i < MAX_SCOPES && descend(&scope, &target); i++) {
		if (scope.addr == target.addr)
			return TAKE(prefix);
		AUTO_FREE char *outer = scope_name(&scope, function);
		AUTO_FREE char *before = outer ? prefix : NULL;
		bool is_apart = outer && dwarf_tag(&scope) == DW_TAG_subprogram &&
				declaration_of(scope).addr != scope.addr;

		if (is_apart)
			*declaration = declaration_of(scope);
		if (outer)
			prefix = xasprintf("%s%s::", is_apart ? "" : before, outer);
	}
	return NULL;
}

/* gcc gives no linkage name to what is static, in an anonymous namespace, or a lambda. */
static char *qualified_name(Dwarf_Die *die, const char *name)
{
	Dwarf_Die declaration = declaration_of(*die);

	if (!has_namespaces(&declaration))
		return demangle_for_display(name);
	char *whole = xstrdup(name);

	for (int i = 0; i < MAX_REFERENCES && declaration.addr; i++) {
		AUTO_FREE char *prefix = scopes_around(&declaration, die);

		if (!prefix)
			break;
		AUTO_FREE char *inner = whole;

		whole = xasprintf("%s%s", prefix, inner);
	}
	return whole;
}

static struct source_frame describe(struct dwarf_names *names, Dwarf_Die *die)
{
	const char *plain = text_of(die, DW_AT_name) ?: "";
	const char *linkage =
		text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);
	/* In C it is an assembler name, such as glibc's __GI_ aliases, and the plain name is
	 * better. */
	bool is_mangled =
		linkage && (text_starts_with(linkage, "_Z") || text_starts_with(linkage, "_R"));
	AUTO_FREE char *name = is_mangled || (linkage && !*plain) ? demangle_for_display(linkage)
								  : qualified_name(die, plain);

	return (struct source_frame){
		.name = keep(names, name),
		.system_name = linkage ?: plain,
		.file = dwarf_names_file(names, die, DW_AT_decl_file),
		.start_line = dwarf_number(die, DW_AT_decl_line),

	};
}

struct source_frame dwarf_names_function(struct dwarf_names *names, Dwarf_Die *die)
{
	Dwarf_Die origin = *die;

	if (dwarf_tag(die) == DW_TAG_inlined_subroutine)
		follow(&origin, DW_AT_abstract_origin);
	size_t id = intmap_number(&names->by_entry, (uintptr_t)origin.addr);

	if (id > names->functions.count)
		vec_push(&names->functions, describe(names, &origin));
	return names->functions.items[id - 1];
}
