package otptest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

var (
	generated = flag.Int("generated", 300, "how many scenarios to generate")
	seed      = flag.Uint64("seed", 1, "seed of the generated scenarios")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type scenario struct {
	name   string
	script script
}

func TestAgainstOTP(t *testing.T) {
	same := slices.Concat(linkScenarios, supScenarios, fsmScenarios, generate(*seed, *generated))
	var scripts []script
	for _, s := range same {
		scripts = append(scripts, s.script)
	}
	for _, d := range differences {
		scripts = append(scripts, d.script)
	}
	otp := runOnOTP(t, scripts)

	for _, s := range same {
		t.Run("same/"+s.name, func(t *testing.T) {
			if m := compare(s.script, otp[s.script], runHere(t, s.script)); m != nil {
				t.Errorf("%s\n%v", s.script, m)
			}
		})
	}
	for _, d := range differences {
		t.Run("different/"+d.name, func(t *testing.T) {
			want := mismatch{len(otp[d.script]), d.otp, d.ours}
			if m := compare(d.script, otp[d.script], runHere(t, d.script)); m == nil || *m != want {
				t.Errorf("%s\ngot %v\nwant %v", d.script, m, &want)
			}
		})
	}
	for _, f := range faults {
		t.Run("noticed/"+f.name, func(t *testing.T) {
			s := same[slices.IndexFunc(same, func(s scenario) bool { return s.name == f.name })].script
			wrong := script(strings.Replace(string(s), f.right, f.wrong, 1))
			if compare(s, otp[s], runHere(t, wrong)) == nil {
				t.Errorf("%q for %q went unnoticed", f.wrong, f.right)
			}
		})
	}
}

// faults are made on the Go side alone, to show that the comparison can fail.
var faults = []struct{ name, right, wrong string }{
	{"link/chain", "link b c", "unlink b c"},
	{"link/mail_before_down", "bye boom", "bye normal"},
	{"sup/start_in_order_stop_in_reverse", "a:permanent b:transient", "b:transient a:permanent"},
	{"sup/rest_for_one", "rest_for_one", "one_for_all"},
	{"sup/limit", "one_for_one 2", "one_for_one 3"},
	{"fsm/postponed_in_first_order", "y postpone", "y"},
	{"fsm/timeouts_by_deadline", "state:20", "state:5"},
}

func TestDifferencesAreDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/otp.md")
	looptest.OK(t, err)
	for _, d := range differences {
		if !strings.Contains(string(page), "`"+d.name+"`") {
			t.Errorf("docs/otp.md does not list %s", d.name)
		}
	}
}

// A mismatch is the first step, counted from 1, at which two traces differ.
type mismatch struct {
	step      int
	otp, ours string
}

func (m *mismatch) String() string {
	return fmt.Sprintf("step %d:\n  OTP:   %s\n  goxtc: %s", m.step, m.otp, m.ours)
}

func compare(s script, otp, ours trace) *mismatch {
	_, steps := s.parse()
	if len(otp) != len(steps) || len(ours) != len(steps) {
		return &mismatch{0, fmt.Sprint(otp), fmt.Sprint(ours)}
	}
	for i, step := range steps {
		if a, b := canonical(step, otp[i]), canonical(step, ours[i]); a != b {
			return &mismatch{i + 1, a, b}
		}
	}
	return nil
}

const boot = `
	list_to_integer(erlang:system_info(otp_release)) >= 29 orelse halt(29),
	[begin {ok, M, Code} = compile:file(F, [binary, report]), code:load_binary(M, F, Code) end
	 || F <- filelib:wildcard("testdata/*.erl")],
	otp_run:main(os:getenv("SCRIPTS"), os:getenv("TRACES")),
	halt().`

// runOnOTP runs all the scripts in one Erlang VM.
func runOnOTP(t *testing.T, scripts []script) map[script]trace {
	erl := testenv.Need(t, "erl")
	in, out := filepath.Join(t.TempDir(), "scripts"), filepath.Join(t.TempDir(), "traces")
	var text strings.Builder
	for _, s := range scripts {
		fmt.Fprintln(&text, strings.Join(strings.Fields(string(s)), " "))
	}
	looptest.OK(t, os.WriteFile(in, []byte(text.String()), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute+time.Duration(len(scripts))*10*time.Millisecond)
	defer cancel()
	cmd := exec.CommandContext(ctx, erl, "-noshell", "+sbwt", "none", "-eval", strings.Join(strings.Fields(boot), " "))
	cmd.Env = append(os.Environ(), "SCRIPTS="+in, "TRACES="+out, "ERL_CRASH_DUMP_SECONDS=0")
	if said, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() == 29 {
		testenv.Missing(t, "Erlang/OTP 29 or later")
	} else if err != nil {
		t.Fatalf("erl: %v\n%s", err, said)
	}

	data, err := os.ReadFile(out)
	looptest.OK(t, err)
	lines := strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
	looptest.Equal(t, len(lines), len(scripts))
	traces := map[script]trace{}
	for i, line := range lines {
		if strings.Trim(line, "|") == "" {
			t.Fatalf("%s\nleft no trace", scripts[i])
		}
		var tr trace
		for step := range strings.SplitSeq(line, "|") {
			tr = append(tr, strings.FieldsFunc(step, func(r rune) bool { return r == ';' }))
		}
		traces[scripts[i]] = tr
	}
	return traces
}
