// Package pids turns a process into plain data or text, and finds it again.
package pids

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"weak"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// exported interns the PIDs that have been turned into Keys. UnmarshalText is
// given no loop, so this table is the program's; it keeps no process alive.
var exported = struct {
	sync.Mutex
	procs   map[core.Key]weak.Pointer[core.Proc]
	sources map[uint64][]Source // by Key.Loop
}{procs: map[core.Key]weak.Pointer[core.Proc]{}, sources: map[uint64][]Source{}}

// A Source is a link to another node, which has a proxy for any of its serials.
type Source interface {
	Proxy(serial uint64) *core.Proc
}

// Reach makes Import ask s for the unknown keys of a loop, until undo is called.
func Reach(loop uint64, s Source) (undo func()) {
	exported.Lock()
	defer exported.Unlock()
	exported.sources[loop] = append(exported.sources[loop], s)
	return func() {
		exported.Lock()
		defer exported.Unlock()
		rest := slices.DeleteFunc(exported.sources[loop], func(t Source) bool { return t == s })
		if exported.sources[loop] = rest; len(rest) == 0 {
			delete(exported.sources, loop)
		}
	}
}

// Export returns the Key from which Import finds p, which may be nil, again.
func Export(p *core.Proc) core.Key {
	if p == nil {
		return core.Key{}
	}
	k := p.Key()
	intern(k, p)
	return k
}

// Import returns the process for k, or nil for the zero Key. An unknown one has exited.
func Import(k core.Key) *core.Proc {
	if k == (core.Key{}) {
		return nil
	}
	if p := Lookup(k); p != nil {
		return p
	}
	return intern(k, nil)
}

// Lookup returns the process that was exported as k or that a link reaches, or nil.
func Lookup(k core.Key) *core.Proc {
	exported.Lock()
	p := exported.procs[k].Value()
	var source Source
	if all := exported.sources[k.Loop]; len(all) > 0 {
		source = all[0]
	}
	exported.Unlock()
	switch {
	case p.IsLocal():
		return p
	case source != nil:
		return source.Proxy(k.Serial)
	case p.IsProxy():
		return p
	}
	return nil
}

func intern(k core.Key, p *core.Proc) *core.Proc {
	exported.Lock()
	defer exported.Unlock()
	// A real process replaces a proxy, and either replaces the stand-in for a text
	// that was parsed too early.
	if known := exported.procs[k].Value(); known != nil && (p == nil || p == known || known.IsLocal()) {
		return known
	}
	if p == nil {
		p = core.NewExited(k)
	}
	exported.procs[k] = weak.Make(p)
	runtime.AddCleanup(p, forget, k)
	return p
}

func forget(k core.Key) {
	exported.Lock()
	defer exported.Unlock()
	if exported.procs[k].Value() == nil {
		delete(exported.procs, k)
	}
}

const textVersion = "xtc1"

// AppendText appends k as "xtc1.LOOP.SERIAL", in hexadecimal and decimal.
func AppendText(b []byte, k core.Key) []byte {
	return fmt.Appendf(b, "%s.%x.%d", textVersion, k.Loop, k.Serial)
}

// ParseKey is the inverse of AppendText.
func ParseKey(text []byte) (core.Key, error) {
	const longest = len(textVersion) + 1 + 16 + 1 + 20
	if len(text) <= longest {
		if parts := strings.Split(string(text), "."); len(parts) == 3 {
			// A part that does not parse does not survive the round trip.
			loop, _ := strconv.ParseUint(parts[1], 16, 64)
			serial, _ := strconv.ParseUint(parts[2], 10, 64)
			if k := (core.Key{Loop: loop, Serial: serial}); string(AppendText(nil, k)) == string(text) && (loop == 0) == (serial == 0) {
				return k, nil
			}
		}
	}
	return core.Key{}, fmt.Errorf("%w: %.50q is not a PID of version %s", errs.Invalid, text, textVersion)
}
