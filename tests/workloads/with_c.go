// Works in a C function that Go calls.
package main

/*
static volatile unsigned long scratch;

__attribute__((noinline)) void in_c(void)
{
	for (long i = 0; i < 100000; i++)
		scratch = scratch * 31 + 7;
}
*/
import "C"

import "time"

//go:noinline
func callC() {
	C.in_c()
}

func main() {
	for start := time.Now(); time.Since(start) < time.Second; {
		callC()
	}
}
