/* Multiplies matrices with OpenBLAS, whose kernels are assembly without CFI. */
#include <cblas.h>

#include "work.h"

#define SIZE 300

static double a[SIZE * SIZE], product[SIZE * SIZE];
static float b[SIZE * SIZE], short_product[SIZE * SIZE];

FRAME void multiply(void)
{
	cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, SIZE, SIZE, SIZE, 1, a, SIZE, a,
		    SIZE, 0, product, SIZE);
	cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, SIZE, SIZE, SIZE, 1, b, SIZE, b,
		    SIZE, 0, short_product, SIZE);
	scratch++;
}

int main(void)
{
	for (int i = 0; i < SIZE * SIZE; i++)
		a[i] = b[i] = (float)(i % 5);
	while (clock_seconds(CLOCK_THREAD_CPUTIME_ID) < 0.8)
		multiply();
}
