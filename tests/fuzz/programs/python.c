/* Just the symbols by which an interpreter is known. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const unsigned long Py_Version = 0x030d00f0;
unsigned long _PyRuntime[80] = { 0x7970677562656478, 0x030d00f0 }, PyCode_Type[8] = { 1 };

void _PyEval_EvalFrameDefault(void)
{
}
/* NOLINTEND(bugprone-reserved-identifier) */
