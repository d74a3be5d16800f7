package core

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"weak"

	"github.com/goxtc/goxtc/internal/errs"
)

// A PID points at its process, so it is never reused while anyone holds it and
// a send needs no table.
type PID struct{ p *Proc }

// PID returns p's id; that of a nil Proc is zero.
func (p *Proc) PID() PID { return PID{p} }

// Proc returns the process, or nil for the zero PID.
func (pid PID) Proc() *Proc { return pid.p }

func (pid PID) String() string {
	if pid.p == nil {
		return "<none>"
	}
	k := pid.p.Key()
	return fmt.Sprintf("<%04x.%d>", k.Loop>>48, k.Serial)
}

// Label returns p's name, if it has one, and its PID.
func (p *Proc) Label() string {
	if name := p.Name(); name != "" {
		return strconv.Quote(name) + " " + p.PID().String()
	}
	return p.PID().String()
}

// A Key is a PID as plain data.
type Key struct{ Loop, Serial uint64 }

// Key returns p's key, without making it known to Import.
func (p *Proc) Key() Key {
	if p.IsProxy() {
		return p.Far().key
	}
	return Key{p.loop.id, p.serial}
}

// exported interns the PIDs that have been turned into Keys. UnmarshalText is
// given no loop, so this table is the program's; it keeps no process alive.
var exported = struct {
	sync.Mutex
	procs   map[Key]weak.Pointer[Proc]
	sources map[uint64][]Source // by Key.Loop
}{procs: map[Key]weak.Pointer[Proc]{}, sources: map[uint64][]Source{}}

// A Source is a link to another node, which has a proxy for any of its serials.
type Source interface{ Proxy(serial uint64) *Proc }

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

// Export returns the Key from which Import finds pid again.
func (pid PID) Export() Key {
	if pid.p == nil {
		return Key{}
	}
	k := pid.p.Key()
	intern(k, pid.p)
	return k
}

// Import returns the PID for k. An unknown one is that of an exited process.
func Import(k Key) PID {
	if k == (Key{}) {
		return PID{}
	}
	if p := Lookup(k); p != nil {
		return PID{p}
	}
	return PID{intern(k, nil)}
}

// Lookup returns the process that was exported as k or that a link reaches, or nil.
func Lookup(k Key) *Proc {
	exported.Lock()
	p := exported.procs[k].Value()
	var source Source
	if all := exported.sources[k.Loop]; len(all) > 0 {
		source = all[0]
	}
	exported.Unlock()
	switch {
	case p.real():
		return p
	case source != nil:
		return source.Proxy(k.Serial)
	case p.IsProxy():
		return p
	}
	return nil
}

// real reports whether p is or was a process of this program.
func (p *Proc) real() bool { return p != nil && p.loop.sched != nil && !p.IsProxy() }

func intern(k Key, p *Proc) *Proc {
	exported.Lock()
	defer exported.Unlock()
	// A real process replaces a proxy, and either replaces the stand-in for a text
	// that was parsed too early.
	if known := exported.procs[k].Value(); known != nil && (p == nil || p == known || known.real()) {
		return known
	}
	if p == nil {
		p = &Proc{loop: &Loop{id: k.Loop}, serial: k.Serial}
		p.flags.Store(stopped | exiting | dead | gone)
		p.box.Seal()
	}
	exported.procs[k] = weak.Make(p)
	runtime.AddCleanup(p, forget, k)
	return p
}

func forget(k Key) {
	exported.Lock()
	defer exported.Unlock()
	if exported.procs[k].Value() == nil {
		delete(exported.procs, k)
	}
}

const textVersion = "xtc1"

// AppendText appends k as "xtc1.LOOP.SERIAL", in hexadecimal and decimal.
func (k Key) AppendText(b []byte) []byte {
	return fmt.Appendf(b, "%s.%x.%d", textVersion, k.Loop, k.Serial)
}

// ParseKey is the inverse of AppendText.
func ParseKey(text []byte) (Key, error) {
	const longest = len(textVersion) + 1 + 16 + 1 + 20
	if len(text) <= longest {
		if parts := strings.Split(string(text), "."); len(parts) == 3 {
			// A part that does not parse does not survive the round trip.
			loop, _ := strconv.ParseUint(parts[1], 16, 64)
			serial, _ := strconv.ParseUint(parts[2], 10, 64)
			if k := (Key{loop, serial}); string(k.AppendText(nil)) == string(text) && (loop == 0) == (serial == 0) {
				return k, nil
			}
		}
	}
	return Key{}, fmt.Errorf("%w: %.50q is not a PID of version %s", errs.Invalid, text, textVersion)
}
