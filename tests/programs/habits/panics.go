package main

import (
	"encoding/binary"
	"io"
	"os"
)

//go:noinline
func check(bytes []byte) {
	if binary.LittleEndian.Uint64(bytes) == 0x21c0ffee5ca1ab1e {
		panic("magic")
	}
}

func main() {
	bytes := make([]byte, 8)
	if _, err := io.ReadFull(os.Stdin, bytes); err == nil {
		check(bytes)
	}
}
