package cases

import (
	"errors"
	"log"
	"testing"

	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func failed(to proc.PID, a, b, c, d xtc.Buf) {
	data := a.Bytes()
	if err := to.SendOwned(a); err != nil {
		use(a, data)
	} else {
		use(data) // want `data is used`
	}
	err := to.SendOwned(b)
	if errors.Is(err, xtc.ErrFull) || err == xtc.ErrNoProc {
		use(b)
	}
	if err != nil && b.Len() > 0 {
		return
	}
	log.Print(err)
	if !errors.Is(err, xtc.ErrFull) {
		use(b) // want `b is used`
	}
	sent := to.SendOwned(c) == nil
	if !sent {
		use(c)
	}
	use(c) // want `c is used`
	err = to.SendOwned(d)
	if err = to.Send(nil); err != nil {
		use(d) // want `d is used`
	}
}

func retries(to proc.PID, a, b, c xtc.Buf) {
	for to.SendOwned(a) != nil {
		use(a)
	}
	use(a) // want `a is used`
	err := to.SendOwned(b)
	for errors.Is(err, xtc.ErrFull) {
		err = to.SendOwned(b)
	}
	for {
		if err := to.SendOwned(c); !errors.Is(err, xtc.ErrFull) {
			break
		}
	}
}

func switches(to proc.PID, a, b xtc.Buf) {
	switch err := to.SendOwned(a); {
	case errors.Is(err, xtc.ErrFull):
		use(a)
	case err == nil:
		use(a) // want `a is used`
	default:
		use(a)
	}
	switch to.SendOwned(b) {
	case xtc.ErrFull:
		use(b)
	case nil:
		use(b) // want `b is used`
	default:
		use(b)
	}
}

func outOfSight(to proc.PID, full func(error) bool, errs []error, a, b xtc.Buf) {
	if full(to.SendOwned(a)) {
		use(a)
	}
	errs[0] = to.SendOwned(b)
	if errs[0] != nil {
		use(b)
	}
}

func expectsFailure(t testing.TB, to proc.PID, b xtc.Buf) {
	if to.SendOwned(b) == nil {
		t.Fatal("sent")
	}
	use(b)
}

func ignored(p *proc.Proc, to proc.PID, g pg.Group) {
	g.SendValue(p, 1)                // want `pg.Report of SendValue is ignored`
	p.Send(to, nil)                  // want `error of Send is ignored`
	go to.SendValue(1)               // want `error of SendValue is ignored`
	defer to.SendOwned(xtc.Alloc(1)) // want `error of SendOwned is ignored`
	_ = p.Send(to, nil)
}

func Panics(func()) {}

func expectsPanics(b xtc.Buf) {
	b.Release()
	Panics(func() { b.Len() }) // want `b is used`
	Panics(func() { b.Cap() }) // want `b is used`
}

func together(to proc.PID, a, b, c xtc.Buf) (xtc.Buf, error) {
	if maybe() {
		err := to.SendOwned(a)
		use(a, err)
	}
	if maybe() {
		err := to.SendOwned(b)
		use(err, b.Len()) // want `b is used`
	}
	err := to.SendOwned(c)
	return c, err
}
