// Most of its time is in prologues, epilogues and a function without a frame.
package main

//go:noinline
func tiny(n int) int { return n*31 + 7 }

//go:noinline
func brief(n int) int { return tiny(n) + tiny(n+1) }

//go:noinline
func outer(n int) int {
	for i := 0; i < 100000; i++ {
		n = brief(n)
	}
	return n
}

func main() {
	for turn := 0; turn < 800; turn++ {
		outer(turn)
	}
}
