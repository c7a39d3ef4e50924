/* As little code as has frames of each kind, an inlined call and a PLT stub. */
void outside(char *buffer);

static inline void twice(char *buffer)
{
	outside(buffer);
	outside(buffer + 1);
}

int with_frame_pointer(int size)
{
	char buffer[size];

	twice(buffer);
	return *buffer;
}

int realigned(int size)
{
	char fixed[64] __attribute__((aligned(64))), buffer[size];

	outside(fixed);
	outside(buffer);
	return *fixed;
}

int start(int count)
{
	int sum = 0;

	while (count-- > 0)
		sum += count % 2 ? with_frame_pointer(count) : realigned(sum | 1);
	return sum;
}
