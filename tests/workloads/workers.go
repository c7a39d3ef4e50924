// Works in goroutines: in plain and inlined calls, in the allocator, in the vdso and deep down.
package main

import (
	"sync"
	"syscall"
	"time"
)

var sink uint64
var garbage [][]byte

func mix(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = sink*31 + 7 // the hot line
	}
}

//go:noinline
func inner() {
	mix(300000) // the call of mix
}

type worker struct{ turns int }

//go:noinline
func (w *worker) outer() {
	inner()
	w.turns++
}

//go:noinline
func allocate() {
	for i := 0; i < 10; i++ {
		garbage = append(garbage[:0], make([]byte, 40000))
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		sink += uint64(time.Now().UnixNano())
	}
}

//go:noinline
func grow(depth int) byte {
	var frame [200]byte
	frame[depth%200] = 1
	if depth > 0 {
		return grow(depth-1) + frame[sink%200]
	}
	return 0
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	for cpuSeconds() < 1.5 {
		var group sync.WaitGroup
		group.Add(1)
		go func() {
			defer group.Done()
			new(worker).outer()
			allocate()
			readClock()
			grow(300)
		}()
		group.Wait()
	}
}
