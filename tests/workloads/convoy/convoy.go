// A goroutine blocks its thread on a pipe, while the runtime's other threads have nothing to do.
package main

import (
	"syscall"
	"time"
)

func feed(fd int) {
	for i := 0; i < 10; i++ {
		time.Sleep(30 * time.Millisecond)
		syscall.Write(fd, []byte{1})
	}
}

func update(fd int) {
	for i := 0; i < 10; i++ {
		syscall.Read(fd, make([]byte, 1)) // the wait
	}
}

func main() {
	var pipe [2]int

	syscall.Pipe(pipe[:])
	go feed(pipe[1])
	update(pipe[0])
}
