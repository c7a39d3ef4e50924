// Go and C call each other in turn, twice over, and the innermost of each works.
package main

// void in_c(int depth);
import "C"

import "time"

var scratch int

//go:noinline
func inGo() {
	for i := 0; i < 300000; i++ {
		scratch = scratch*31 + 7
	}
}

//export calledBack
func calledBack(depth C.int) {
	if depth == 2 {
		inGo()
	}
	C.in_c(depth)
}

func main() {
	for i := 0; i < 20 || time.Since(start) < time.Second; i++ {
		C.in_c(0)
	}
}

var start = time.Now()
