package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

//go:embed erl/*.erl
var erlangSource embed.FS

var errNoErlang = errors.New("erl and erlc are not on PATH")

// buildErlang compiles the Erlang contender and returns its version.
func (rn *runner) buildErlang(ctx context.Context) (string, error) {
	erl, err1 := exec.LookPath("erl")
	erlc, err2 := exec.LookPath("erlc")
	if err1 != nil || err2 != nil {
		return "", errNoErlang
	}
	if err := os.CopyFS(rn.dir, erlangSource); err != nil {
		return "", err
	}
	files, err := fs.Glob(erlangSource, "erl/*.erl")
	if err != nil {
		return "", err
	}
	if _, err := rn.output(ctx, erlc, files...); err != nil {
		return "", err
	}
	version, err := rn.output(ctx, erl, "-noshell", "-run", "bench", "version")
	if err != nil {
		return "", err
	}
	rn.erl = erl
	return version, nil
}

func (rn *runner) output(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = rn.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// erlangCommand leaves the VM at its defaults, but for the number of schedulers
// and a process limit that admits skynet.
func (rn *runner) erlangCommand(ctx context.Context, e entry, r *round, cores int) *exec.Cmd {
	args := []string{
		"+S", fmt.Sprintf("%d:%[1]d", cores), "+P", strconv.Itoa(max(1<<20, 2*r.n)), "-noshell",
		"-run", "bench", "main", strconv.Itoa(r.n), strconv.FormatInt(int64(r.budget), 10),
	}
	cmd := exec.CommandContext(ctx, rn.erl, append(args, strings.Fields(e.erl)...)...)
	cmd.Dir = rn.dir
	return cmd
}
