#include "runtime/hotspot/layout.h"

#include "base/hash.h"
#include "base/intmap.h"
#include "bpf/runtime/hotspot/step.h"
#include "walker/build.h"

#define MAX_ROWS 8192
#define MAX_CODELETS 1024
#define EXPORT_PREFIX "gHotSpotVM"
#define STUB_LIST "_ZN12StubCodeDesc5_listE"

enum export {
	FIELDS,
	FIELD_STRIDE,
	FIELD_CLASS,
	FIELD_NAME,
	FIELD_IS_STATIC,
	FIELD_OFFSET,
	FIELD_ADDRESS,
	TYPES,
	TYPE_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
	LAST_TO_BE_SET,
};

static const char *const export_names[HOTSPOT_EXPORT_COUNT] = {
	"Structs",
	"StructEntryArrayStride",
	"StructEntryTypeNameOffset",
	"StructEntryFieldNameOffset",
	"StructEntryIsStaticOffset",
	"StructEntryOffsetOffset",
	"StructEntryAddressOffset",
	"Types",
	"TypeEntryArrayStride",
	"TypeEntryTypeNameOffset",
	"TypeEntrySizeOffset",
	"LongConstantEntryArrayStride",
};

bool hotspot_symbols_read(const struct object *object, uint64_t bias,
			  struct hotspot_symbols *symbols)
{
	AUTO(elf_end) Elf *elf = elf_open(object->fd);
	Elf64_Sym symbol;
	size_t found = 0;

	*symbols = (struct hotspot_symbols){ 0 };
	if (!elf || !object->is_64_bit)
		return false;
	struct defined_symbols table = defined_symbols_open(elf, true, EXPORT_PREFIX "Structs");

	for (const char *name; (name = defined_symbols_next(&table, &symbol));)
		for (size_t i = 0;
		     i < HOTSPOT_EXPORT_COUNT && text_starts_with(name, EXPORT_PREFIX); i++)
			if (!symbols->exports[i] &&
			    !strcmp(name + strlen(EXPORT_PREFIX), export_names[i])) {
				symbols->exports[i] = bias + symbol.st_value;
				found++;
			}
	table = defined_symbols_open(elf, false, STUB_LIST);
	for (const char *name;
	     !symbols->stub_list && (name = defined_symbols_next(&table, &symbol));)
		if (symbol.st_size == sizeof(uint64_t) && !strcmp(name, STUB_LIST))
			symbols->stub_list = bias + symbol.st_value;
	return found == HOTSPOT_EXPORT_COUNT;
}

/* The rows of both tables, by "Class::field" and by "Class". */
struct rows {
	struct intmap values; /* plus 1 */
	const char *missing;
};

static void rows_deinit(struct rows *rows)
{
	intmap_deinit(&rows->values);
}

static bool read_fields(struct hotspot_walk *walk, const uint64_t *exports, struct rows *rows)
{
	for (uint64_t i = 0; i < MAX_ROWS; i++) {
		uint64_t row = exports[FIELDS] + i * exports[FIELD_STRIDE], owner;

		if (walker_read(&walk->base, &owner, sizeof(owner), row + exports[FIELD_CLASS]))
			return false;
		if (!owner)
			break;
		AUTO_FREE char *class = hotspot_c_string(walk, owner);
		AUTO_FREE char *field =
			hotspot_c_string(walk, hotspot_word(walk, row + exports[FIELD_NAME]));
		bool is_static = hotspot_number(walk, row + exports[FIELD_IS_STATIC], 4);

		if (!class || !field)
			return false;
		AUTO_FREE char *name = xasprintf("%s::%s", class, field);

		intmap_put(&rows->values, hash_text(name),
			   hotspot_word(walk,
					row + exports[is_static ? FIELD_ADDRESS : FIELD_OFFSET]) +
					   1
				   ?: 1);
	}
	return true;
}

static bool read_types(struct hotspot_walk *walk, const uint64_t *exports, struct rows *rows)
{
	for (uint64_t i = 0; i < MAX_ROWS; i++) {
		uint64_t row = exports[TYPES] + i * exports[TYPE_STRIDE], text;

		if (walker_read(&walk->base, &text, sizeof(text), row + exports[TYPE_NAME]))
			return false;
		if (!text)
			break;
		AUTO_FREE char *name = hotspot_c_string(walk, text);

		if (!name)
			return false;
		intmap_put(&rows->values, hash_text(name),
			   hotspot_number(walk, row + exports[TYPE_SIZE], 4) + 1);
	}
	return true;
}

static bool has(const struct rows *rows, const char *name)
{
	return intmap_get(&rows->values, hash_text(name));
}

static uint64_t first_of(struct rows *rows, const char *const *names)
{
	for (const char *const *name = names; *name; name++)
		if (has(rows, *name))
			return intmap_get(&rows->values, hash_text(*name)) - 1;
	rows->missing = rows->missing ?: names[0];
	return 0;
}

/* Of the first of these rows that there is. */
#define ROW(...) first_of(rows, (const char *const[]){ __VA_ARGS__, NULL })

static struct hotspot_offsets offsets_in(struct rows *rows, unsigned version)
{
	return (struct hotspot_offsets){
		.block_size = ROW("HeapBlock"),
		.block_is_used = ROW("HeapBlock::Header::_used"),
		.has_pointers = has(rows, "CodeBlob::_code_begin"),
		.name = ROW("CodeBlob::_name"),
		.size = ROW("CodeBlob::_size"),
		.header_size = ROW("CodeBlob::_header_size"),
		.frame_size = ROW("CodeBlob::_frame_size"),
		.frame_complete = ROW("CodeBlob::_frame_complete_offset"),
		.code = ROW("CodeBlob::_code_begin", "CodeBlob::_code_offset"),
		.nmethod_size = ROW("nmethod"),
		.compile_id = ROW("nmethod::_compile_id"),
		.stubs = ROW("nmethod::_stub_offset"),
		.deopt_handler =
			ROW("nmethod::_deopt_handler_offset", "nmethod::_deoptimize_offset",
			    "CompiledMethod::_deopt_handler_begin"),
		.original_pc = ROW("nmethod::_orig_pc_offset"),
		.const_method = ROW("Method::_constMethod"),
		.const_method_size = ROW("ConstMethod"),
		.constants = ROW("ConstMethod::_constants"),
		.total_size = ROW("ConstMethod::_constMethod_size"),
		.code_size = ROW("ConstMethod::_code_size"),
		.name_index = ROW("ConstMethod::_name_index"),
		.pool_size = ROW("ConstantPool"),
		.pool_holder = ROW("ConstantPool::_pool_holder"),
		.class_name = ROW("Klass::_name"),
		.symbol_length = ROW("Symbol::_length"),
		.symbol_body = ROW("Symbol::_body"),
		.bytecode_slot = version == 8 ? HOTSPOT_OLD_BYTECODE_SLOT : HOTSPOT_BYTECODE_SLOT,
	};
}

static void find_code_cache(struct rows *rows, struct hotspot_layout *layout)
{
	layout->heaps = ROW("CodeCache::_heaps", "CodeCache::_heap");
	layout->array_length = ROW("GrowableArrayBase::_len", "GenericGrowableArray::_len");
	layout->array_data = ROW("GrowableArray<int>::_data");
	layout->heap_memory = ROW("CodeHeap::_memory");
	layout->heap_map = ROW("CodeHeap::_segmap");
	layout->heap_shift = ROW("CodeHeap::_log2_segment_size");
	layout->space_start = ROW("VirtualSpace::_low_boundary");
	layout->space_end = ROW("VirtualSpace::_high_boundary");
	layout->call_stub_return = ROW("StubRoutines::_call_stub_return_address");
	layout->interpreter = ROW("AbstractInterpreter::_code");
	layout->queue_buffer = ROW("StubQueue::_stub_buffer");
	layout->queue_end = ROW("StubQueue::_queue_end");
	layout->java_heap = ROW("Universe::_collectedHeap");
	layout->collections = ROW("CollectedHeap::_total_collections");
	layout->codelet_size = ROW("InterpreterCodelet::_size");
	layout->codelet_name = ROW("InterpreterCodelet::_description");
}

static void find_methods(struct rows *rows, struct hotspot_layout *layout)
{
	layout->method = ROW("nmethod::_method", "CompiledMethod::_method");
	layout->scopes = ROW("nmethod::_scopes_data_offset", "CompiledMethod::_scopes_data_begin");
	layout->places = ROW("nmethod::_scopes_pcs_offset");
	if (has(rows, "nmethod::_immutable_data")) {
		layout->immutable = ROW("nmethod::_immutable_data");
		layout->immutable_size = ROW("nmethod::_immutable_data_size");
		layout->data = ROW("CodeBlob::_data_offset");
	} else {
		layout->places_end = ROW("nmethod::_dependencies_offset");
	}
	if (has(rows, "CodeBlob::_mutable_data")) {
		layout->mutable = ROW("CodeBlob::_mutable_data");
		layout->mutable_size = ROW("CodeBlob::_mutable_data_size");
		layout->relocation_size = ROW("CodeBlob::_relocation_size");
	} else {
		layout->metadata = ROW("nmethod::_metadata_offset");
	}
	layout->place_size = ROW("PcDesc");
	layout->place_offset = ROW("PcDesc::_pc_offset");
	layout->place_scope = ROW("PcDesc::_scope_decode_offset");
	layout->method_flags = ROW("ConstMethod::_flags._flags", "ConstMethod::_flags");
	layout->has_source_in_pool = has(rows, "ConstantPool::_source_file_name_index");
	layout->source_file = ROW("ConstantPool::_source_file_name_index",
				  "InstanceKlass::_source_file_name_index");
}

#define KNOWN_CLASS(name)                                                                          \
	"vmClasses::_klasses[static_cast<int>(vmClassID::" name "_klass_knum)]",                   \
		"SystemDictionary::_well_known_klasses[SystemDictionary::" name "_klass_knum]"

static void find_threads(struct rows *rows, struct hotspot_layout *layout)
{
	if (has(rows, "Threads::_thread_list")) {
		layout->threads = ROW("Threads::_thread_list");
		layout->next_thread = ROW("JavaThread::_next");
	} else {
		layout->threads = ROW("ThreadsSMRSupport::_java_thread_list");
		layout->list_length = ROW("ThreadsList::_length");
		layout->list_data = ROW("ThreadsList::_threads");
	}
	layout->os_thread = ROW("Thread::_osthread", "JavaThread::_osthread");
	layout->thread_id = ROW("OSThread::_thread_id");
	layout->thread_object = ROW("JavaThread::_threadObj");
	layout->thread_class = ROW(KNOWN_CLASS("Thread"));
	layout->string_class = ROW(KNOWN_CLASS("String"));
	layout->class_pool = ROW("InstanceKlass::_constants");
	layout->fields = ROW("InstanceKlass::_fieldinfo_stream", "InstanceKlass::_fields");
	if (has(rows, "InstanceKlass::_fields"))
		layout->field_count = ROW("InstanceKlass::_java_fields_count");
	layout->heap_base = ROW("CompressedOops::_base", "CompressedOops::_narrow_oop._base",
				"Universe::_narrow_oop._base");
	layout->heap_oop_shift = ROW("CompressedOops::_shift", "CompressedOops::_narrow_oop._shift",
				     "Universe::_narrow_oop._shift");
	layout->flags = ROW("JVMFlag::flags", "Flag::flags");
	layout->flag_count = ROW("JVMFlag::numFlags", "Flag::numFlags");
	layout->flag_size = ROW("JVMFlag", "Flag");
	layout->flag_name = ROW("JVMFlag::_name", "Flag::_name");
	layout->flag_address = ROW("JVMFlag::_addr", "Flag::_addr");
	layout->has_threads = !rows->missing;
}

bool hotspot_layout_read(struct hotspot_walk *walk, const struct hotspot_symbols *symbols,
			 struct hotspot_layout *layout, struct hotspot_offsets *offsets,
			 char **problem)
{
	SCOPED(rows_deinit) struct rows all = { 0 };
	struct rows *rows = &all;
	uint64_t exports[HOTSPOT_EXPORT_COUNT];

	for (size_t i = HOTSPOT_EXPORT_COUNT; i-- > 0;)
		exports[i] = hotspot_word(walk, symbols->exports[i]);
	if (!exports[LAST_TO_BE_SET] || !read_fields(walk, exports, rows) ||
	    !read_types(walk, exports, rows))
		return false;
	/* Up to Java 8 the VM had version numbers of its own. */
	unsigned version =
		has(rows, "CodeCache::_heap")
			? 8
			: hotspot_number(walk, ROW("Abstract_VM_Version::_vm_major_version"), 4);

	if (!version && !rows->missing)
		return false;
	*layout = (struct hotspot_layout){ version, .excess = version >= 20 };
	*offsets = offsets_in(rows, version);
	find_code_cache(rows, layout);
	find_methods(rows, layout);
	if (version > HOTSPOT_NEWEST_VERSION)
		*problem = xasprintf("it is Java %u, and this ctprof knows 8 to %d", version,
				     HOTSPOT_NEWEST_VERSION);
	else if (rows->missing)
		*problem =
			xasprintf("it is a build of HotSpot whose tables lack %s", rows->missing);
	else if (offsets->block_size + offsets->nmethod_size >= HOTSPOT_MAX_HEADER ||
		 offsets->const_method_size >= HOTSPOT_MAX_HEADER || !layout->place_size)
		*problem = xstrdup("it is a build of HotSpot with an unknown layout");
	find_threads(rows, layout);
	return !*problem;
}

static bool locate_heaps(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			 struct runtime_process *process, struct hotspot_process *facts)
{
	uint64_t list = layout->heaps, count = 1, end = 0;
	struct heap {
		uint64_t start, map;
	} heaps[HOTSPOT_MAX_HEAPS];

	if (layout->version > 8) {
		uint64_t array = hotspot_word(walk, layout->heaps);

		count = hotspot_number(walk, array + layout->array_length, 4);
		list = hotspot_word(walk, array + layout->array_data);
	}
	if (!count || count > HOTSPOT_MAX_HEAPS)
		return false;
	for (size_t i = 0; i < count; i++) {
		uint64_t heap = hotspot_word(walk, list + 8 * i),
			 memory = heap + layout->heap_memory;
		uint64_t start = hotspot_word(walk, memory + layout->space_start);
		uint64_t own_end = hotspot_word(walk, memory + layout->space_end);
		size_t at = i;

		for (; at && heaps[at - 1].start > start; at--)
			heaps[at] = heaps[at - 1];
		heaps[at] = (struct heap){ start, hotspot_word(walk, heap + layout->heap_map +
									     layout->space_start) };
		end = own_end > end ? own_end : end;
		facts->offsets.segment_shift = hotspot_number(walk, heap + layout->heap_shift, 1);
	}
	for (size_t i = 0; i < HOTSPOT_MAX_HEAPS; i++) {
		facts->heap_starts[i] = i < count ? heaps[i].start - heaps[0].start : UINT32_MAX;
		facts->segment_maps[i] = i < count ? heaps[i].map : 0;
	}
	process->stepped_start = heaps[0].start;
	process->stepped_size = end - heaps[0].start;
	return heaps[0].start && process->stepped_size < UINT32_MAX;
}

/* It is a row of *codelets*. The last to be made is for deoptimization or, in Java 8, a bytecode.
 */
static bool locate_interpreter(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			       uint64_t cache_start, struct hotspot_process *facts)
{
	uint64_t queue = hotspot_word(walk, layout->interpreter);
	uint64_t start = hotspot_word(walk, queue + layout->queue_buffer), at = start;
	uint64_t end = start + hotspot_number(walk, queue + layout->queue_end, 4);
	bool has_deoptimization = false, has_last_bytecode = false;

	facts->entries_start = facts->entries_end = 0;
	for (int i = 0; i < MAX_CODELETS && at < end; i++) {
		AUTO_FREE char *name =
			hotspot_c_string(walk, hotspot_word(walk, at + layout->codelet_name));
		uint64_t next = at + hotspot_number(walk, at + layout->codelet_size, 4);

		if (name && text_starts_with(name, "method entry point")) {
			facts->entries_start = facts->entries_start ?: at - cache_start;
			facts->entries_end = next - cache_start;
		}
		has_last_bytecode |= name && strstr(name, "shouldnotreachhere");
		has_deoptimization |= name && text_starts_with(name, "deoptimization entry points");
		at = next;
	}
	facts->interpreter_start = start - cache_start;
	facts->interpreter_end = end - cache_start;
	return has_deoptimization && has_last_bytecode && facts->entries_start;
}

bool hotspot_is_idle(struct hotspot_walk *walk, const struct hotspot_layout *layout)
{
	uint64_t address = hotspot_word(walk, layout->heaps);
	uint32_t first;

	address += layout->version > 8 ? layout->array_length
				       : layout->heap_memory + layout->space_start;
	return !walker_read(&walk->base, &first, sizeof(first), address) && !first;
}

bool hotspot_locate_code(struct hotspot_walk *walk, const struct hotspot_layout *layout,
			 struct runtime_process *process)
{
	struct runtime_process found = *process;
	struct hotspot_process facts;

	memcpy(&facts, process->facts, sizeof(facts));
	if (!locate_heaps(walk, layout, &found, &facts) ||
	    !locate_interpreter(walk, layout, found.stepped_start, &facts))
		return false;
	facts.collections = hotspot_word(walk, layout->java_heap) + layout->collections;
	facts.call_stub_return = hotspot_word(walk, layout->call_stub_return) - found.stepped_start;
	memcpy(found.facts, &facts, sizeof(facts));
	*process = found;
	return true;
}
