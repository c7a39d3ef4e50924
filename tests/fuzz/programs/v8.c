/* The symbols by which a V8 is known. */
#define CONSTANT(name, value) const int v8dbg_##name = value

const int _ZN2v88internal7Version6major_E = 12, _ZN2v88internal7Version6minor_E = 4;
const char _ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE[] =
	"\1\1\1\1\1\2\3\4\5\5\6\1\1\1\1\1\3\5\7\11\7\11\1\1\1\1\1\5\11\15\21\13\17";

CONSTANT(SmiTag, 0);
CONSTANT(TaggedSize, 8);
CONSTANT(CodeKindBaseline, 10);
CONSTANT(frametype_WasmFrame, 4);
CONSTANT(scopeinfo_idx_first_vars, 3);
CONSTANT(type_SharedFunctionInfo__T, 200);
CONSTANT(type_Script__T, 201);
CONSTANT(type_ScopeInfo__T, 202);
CONSTANT(type_BytecodeArray__T, 203);
CONSTANT(type_Code__T, 204);
CONSTANT(class_JSFunction__shared__T, 32);
CONSTANT(class_SharedFunctionInfo__name_or_scope_info__T, 16);
CONSTANT(class_BytecodeArray__data__T, 64);

void Builtins_LoadIC(void)
{
}
