// Package machine describes and times the host of a benchmark.
package machine

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
)

// Describe names the Go version, the system and the processor.
func Describe() string {
	machine := runtime.GOOS + "/" + runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // elsewhere the model goes unnamed
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		machine += ", " + string(m[1])
	}
	return fmt.Sprintf("%s on %d cores (%s)", runtime.Version(), runtime.GOMAXPROCS(0), machine)
}
