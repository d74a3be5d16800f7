package codecs

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
)

type nest []nest

const (
	depth   = 1 << 20
	claimed = 1 << 24 // elements of 8 bytes
)

// gobMessage frames a value of the type that sample has, after that type's description.
func gobMessage(t *testing.T, sample any, value []byte) []byte {
	data, err := marshalGob(sample)
	if err != nil {
		t.Fatal(err)
	}
	// The sample is empty, so it ends with its length, its type's id, and two zeros.
	head, id := data[:len(data)-5], data[len(data)-4:len(data)-2]
	n := len(id) + 1 + len(value)
	return bytes.Join([][]byte{head, {0xfd, byte(n >> 16), byte(n >> 8), byte(n)}, id, {0}, value}, nil)
}

// malformed returns the input, or nil if the format cannot say that, and what to decode into.
func malformed(t *testing.T, kind, format string) ([]byte, any) {
	if kind == "deep" {
		if format == "gob" {
			return gobMessage(t, nest{}, append(bytes.Repeat([]byte{1}, depth), 0)), new(nest)
		}
		parts := map[string][3]string{"cbor": {"\x81", "\x80"}, "msgpack": {"\x91", "\x90"}, "json": {"[", "[]", "]"}}[format]
		return []byte(strings.Repeat(parts[0], depth) + parts[1] + strings.Repeat(parts[2], depth)), new(nest)
	}
	length := []byte{claimed >> 24, 0, 0, 0}
	return map[string][]byte{
		"cbor": append([]byte{0x9a}, length...), "msgpack": append([]byte{0xdd}, length...),
		"gob": gobMessage(t, []int64{}, append([]byte{0xfc}, length...)),
	}[format], new([]int64)
}

// TestMalformed logs what each library does, in a process of its own since that may be to
// run out of stack, and holds node's codec to an error and little memory.
func TestMalformed(t *testing.T) {
	const variable = "CODECS_MALFORMED"
	for _, kind := range []string{"deep", "length"} {
		for _, c := range codecs() {
			name := kind + " " + c.name
			data, into := malformed(t, kind, c.format)
			if chosen := os.Getenv(variable); data == nil || chosen != "" && chosen != name {
				continue
			} else if chosen != "" {
				debug.SetMaxStack(64 << 20) // the default, 1 GB, only takes longer to reach
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				err := c.unmarshal(data, into)
				runtime.ReadMemStats(&after)
				fmt.Printf("refused %v, %d MiB: %.70v\n", err != nil, (after.TotalAlloc-before.TotalAlloc)>>20, err)
				return
			}
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestMalformed$")
			cmd.Env = append(os.Environ(), variable+"="+name)
			out, _ := cmd.CombinedOutput() // a crash is a result
			result, _, _ := strings.Cut(string(out), "\n")
			t.Logf("%-20s %s", name, result)
			if c.name == "node.CBOR" && !strings.HasPrefix(result, "refused true, 0 MiB") {
				t.Errorf("%s: %s", name, result)
			}
		}
	}
}
