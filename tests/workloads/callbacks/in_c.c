/* The C side of main.go. */
void calledBack(int depth);

static volatile unsigned long scratch;

__attribute__((noinline)) void c_leaf(void)
{
	for (int i = 0; i < 300000; i++)
		scratch = scratch * 31 + 7;
}

void in_c(int depth)
{
	if (depth < 2)
		calledBack(depth + 1);
	else
		c_leaf();
	scratch++;
}
