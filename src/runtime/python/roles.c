#include "runtime/python/roles.h"

#include "base/text.h"

static const char *const call_prefixes[] = {
	"PyCFunction_Call",
	"PyCallMethodDescriptor",
	"PyEval_Call",
	"PyEval_Eval",
	"PyGen_am_send",
	"PyIter_Send",
	"PyJIT_Entry",
	"PyObject_Call",
	"PyObject_Vectorcall",
	"PyVectorcall_Call",
	"PyEval_Vector",
	"PyFunction_Vectorcall",
	"PyGen_Send",
	"PyObject_FastCall",
	"PyObject_MakeTpCall",
	"Py_BuiltinCallFast",
	"Py_CallBuiltinClass",
	"Py_VectorCall",
	"TAIL_CALL_",
	"call_function",
	"call_method",
	"callmethod",
	"cfunction_call",
	"cfunction_vectorcall",
	"do_call_core",
	"function_code_fastcall",
	"gen_iternext",
	"gen_send",
	"method_vectorcall",
	"object_vacall",
	"partial_call",
	"partial_vectorcall",
	"slot_",
	"type_call",
	"vectorcall_",
	"wrap_call",
	"wrapperdescr_call",
};

/* Compilers add suffixes such as .cold and .lto_priv.0. */
enum role python_role_of(const char *symbol)
{
	const char *name = symbol + (*symbol == '_');

	if (text_starts_with(symbol, PYTHON_EVALUATION_FUNCTION))
		return ROLE_EVALUATION;
	if (text_starts_with(name, "PyObject_Calloc"))
		return ROLE_WORK;
	for (size_t i = 0; i < ARRAY_SIZE(call_prefixes); i++)
		if (*name == *call_prefixes[i] && text_starts_with(name, call_prefixes[i]))
			return ROLE_CALL;
	return ROLE_WORK;
}
