// Package cases holds a line for each report that xtcvet must make, among lines
// that it must leave alone.
package cases

import (
	"context"
	"log"

	"github.com/goxtc/goxtc/fsm"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func where(b xtc.Buf) {
	b.Release()
	b.Len() // want `^b is used after it was released by Release at use.go:18$`
}

func use(...any)  {}
func maybe() bool { return true }

func methods(a, b, c, d, e xtc.Buf) {
	a.Move()
	use(a) // want `a is used after it was moved by Move`
	b.Slice(0, b.Len())
	use(b) // want `by Slice`
	c.Split(1)
	use(c) // want `by Split`
	d.Append(d.Bytes()...)
	use(d) // want `by Append`
	xtc.Buf.Release(e)
	use(e) // want `by Release`
}

func sends(p *proc.Proc, to proc.PID, g pg.Group, conn *xnet.Conn, a, b, c, d, e xtc.Buf, m proc.Msg) {
	_ = p.SendOwned(to, a)
	use(a) // want `by SendOwned`
	_ = to.SendOwned(b)
	use(b) // want `by SendOwned`
	_ = proc.SendWait(p, to, proc.Msg{Buf: c})
	use(c) // want `by SendWait`
	if g.SendOwned(p, d).Sent == 0 {
		use(d) // want `by SendOwned`
	}
	_ = conn.SendFrameOwned(p, e)
	use(e) // want `by SendFrameOwned`
	_ = proc.SendWait(p, to, m)
	use(m.From, m.Value)
	use(m.Buf) // want `m.Buf is used`
	m.Bytes()  // want `m is used`
}

func calls(ctx context.Context, to proc.PID, m *svr.Method[xtc.Buf, int], r svr.Reply[xtc.Buf], a, b, c, d xtc.Buf) {
	if _, err := m.Call(ctx, to, a); err != nil {
		use(a)
		return
	}
	use(a) // want `by Call`
	_ = m.Cast(ctx, to, b)
	use(b) // want `by Cast`
	_ = r.Send(c, nil)
	use(c) // want `by Send`
	f := m.Go(ctx, to, d)
	use(d) // want `by Go`
	if _, err := f.Wait(ctx); err != nil {
		use(d)
	}
}

func notMoved(ctx context.Context, to proc.PID, m *svr.Method[[]byte, int], b xtc.Buf) {
	_ = m.Cast(ctx, to, b.Bytes())
	_ = to.Send(b.Bytes())
	msg := proc.Msg{Value: 1}
	for range 2 {
		_ = proc.SendWait(ctx, to, msg)
	}
	use(b)
}

func postpone(m *fsm.Machine[int, int], ev fsm.Event) {
	m.Postpone()
	use(ev.Kind, ev.Msg.Value)
	ev.Msg.Bytes() // want `by Postpone`
}

func copies(m proc.Msg) {
	b, whole := m.Buf, m
	data := m.Bytes()
	tail := data[1:]
	text, own := string(data), append([]byte(nil), data...)
	b.Release()
	use(whole)  // want `whole is used`
	use(m)      // want `m is used`
	data[0] = 1 // want `data is used after its Buf was released`
	use(tail)   // want `tail is used`
	use(text, own, len(data), data == nil, &data[0])
}

func releases(to proc.PID, b xtc.Buf) {
	defer b.Release()
	use(b)
	_ = to.SendOwned(b)
	b.Release()
	defer b.Release()
	defer func() { b.Release() }()
	use(b.Release)
}

func branches(a, b, c xtc.Buf) {
	var data []byte
	if maybe() {
		data = a.Bytes()
	}
	a.Release()
	use(data) // want `data is used`
	if b.Len() > 0 {
		b.Release()
	}
	use(b) // want `b is used`
	if c.Len() > 0 {
		c.Release()
		log.Fatal()
	}
	use(c)
}

func correlated(a, b, c xtc.Buf, drop bool, kind int) {
	if drop {
		a.Release()
	}
	if !drop {
		use(a)
	}
	gone := false
	if maybe() {
		b.Release()
		gone = true
	}
	if !gone {
		use(b)
	}
	if kind == 1 {
		c.Release()
	}
	switch kind {
	case 2:
		use(c)
	case 1:
		use(c) // want `c is used`
	}
}

func loops(all []proc.PID, bufs []xtc.Buf, ch chan any, a, b, c xtc.Buf) {
	for _, to := range all {
		_ = to.SendOwned(a) // want `a is used`
	}
	for i, to := range all {
		if i == len(all)-1 {
			_ = to.SendOwned(b)
		} else {
			_ = to.Send(b.Bytes())
		}
	}
	for _, b := range bufs {
		use(b)
		b.Release()
	}
	for v := range ch {
		switch v := v.(type) {
		case xtc.Buf:
			use(v)
			v.Release()
		}
	}
	for maybe() {
		c = c.Append(1)
	}
	use(c)
}

func revived(a, b xtc.Buf, m proc.Msg) {
	old := a.Bytes()
	a.Release()
	a = xtc.Alloc(1)
	use(a)
	use(old) // want `old is used`
	a, b = b, a
	m.Buf = m.Buf.Move()
	use(m)
	a.Release()
	use(b)
	refill := func() { b = xtc.Alloc(1) }
	b.Release()
	refill()
	use(b)
}

type holder struct{ xtc.Buf }

func (h *holder) refill() { h.Buf = xtc.Alloc(1) }

func (h *holder) fields() {
	h.Release()
	h.Buf.Len() // want `h.Buf is used`
	h.refill()
	h.Len()
}

func closures(b xtc.Buf) {
	b.Release()
	go func() {
		use(b) // want `b is used`
	}()
	use(b) //xtcvet:ignore on purpose
}

func throughMsg(m proc.Msg) {
	head := m.Slice(0, 1)
	_ = m.Len() // want `moved`
	head.Release()
}
