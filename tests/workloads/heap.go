// Keeps more memory in each of three rounds, and writes PREFIX-KIND-ROUND.pb.gz after each.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte

//go:noinline
func keep() {
	kept = append(kept, make([]byte, 16<<20))
}

func idle(started chan bool) {
	started <- true
	select {}
}

func main() {
	runtime.MemProfileRate = 1
	started := make(chan bool)
	for round := 1; round <= 3; round++ {
		keep()
		go idle(started)
		<-started
		runtime.GC()
		runtime.GC()
		for _, kind := range []string{"heap", "goroutine"} {
			file, err := os.Create(fmt.Sprintf("%s-%s-%d.pb.gz", os.Args[1], kind, round))
			if err != nil {
				panic(err)
			}
			pprof.Lookup(kind).WriteTo(file, 0)
			file.Close()
		}
	}
}
