// Hashes, parses and sorts the words of its input.
package main

import (
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"sort"
	"strconv"
	"strings"
)

//go:noinline
func digest(text string) uint64 {
	values := map[string]float64{}
	words := strings.Fields(text)
	for _, word := range words {
		values[word], _ = strconv.ParseFloat(word, 64)
	}
	sort.Strings(words)
	sum := uint64(strings.Count(text, "1"))
	for _, word := range words {
		line := fmt.Sprintf("%q %g", word, math.Atan(values[word]))
		sum = sum*31 + uint64(crc32.ChecksumIEEE([]byte(line)))
	}
	return sum
}

// So that the runtime need not move the stack later.
//
//go:noinline
func growStack(depth int) {
	if depth > 0 {
		defer growStack(depth - 1)
	}
}

func main() {
	text, _ := io.ReadAll(os.Stdin)
	growStack(1000)
	fmt.Println(digest(string(text)))
}
