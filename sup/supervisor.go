package sup

import (
	"strconv"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/proc"
)

// A supervisor is one incarnation of a Tree.
type supervisor struct {
	Tree
	p    *proc.Proc
	loop *core.Loop

	children list.List[child] // in the order of their first start
	byID     table[string]
	byRef    table[proc.MonitorRef]
	unnamed  int             // IDs generated
	recent   []time.Duration // when the restarts of the last Within were made

	significant int // children that are running or waiting for a restart, and Significant

	pendingKills pendingKills
	parentKills  *pendingKills // its own supervisor's, if it has one
	heldAbove    *heldNames    // likewise, unless this tree is Temporary
}

// A child is a Child and its current incarnation.
type child struct {
	Child
	node     list.Node[child]
	dynamic  bool // it is forgotten when it ends for good
	onDemand bool
	reserved bool // the tree has reserved its name
	counted  bool // in the tree's significant

	pid            proc.PID        // zero unless it is running
	ref            proc.MonitorRef // on pid, or on the process of its asyncStart
	asyncStart     *asyncStart     // its start, while that runs beside the tree
	pendingRestart *pendingRestart // the restart that it waits for
	asyncStop      *asyncStop      // its stop, while that runs beside the tree
	held           *heldNames      // nil unless it may be restarted

	last     uint64 // the serial number of its latest process
	restarts int
	since    time.Duration // when it last started
	backoff  time.Duration // the latest, without jitter
}

// A table is a map that gives its memory back.
type table[K comparable] struct {
	m    map[K]*child
	peak int
}

func (t *table[K]) put(k K, c *child) {
	if t.m == nil {
		t.m = make(map[K]*child)
	}
	t.m[k] = c
	t.peak = max(t.peak, len(t.m))
}

func (t *table[K]) remove(k K) {
	delete(t.m, k)
	t.m = core.Shrink(t.m, &t.peak)
}

func newSupervisor(p *proc.Proc, t Tree, by *launcher) *supervisor {
	s := &supervisor{Tree: t, p: p, loop: (*core.Loop)(p.Loop())}
	if by != nil {
		s.parentKills = by.pendingKills
		if s.self().Role() == by.role { // else a Spec has started it on the side
			s.heldAbove = by.held
		}
	}
	return s
}

func (s *supervisor) self() *core.Proc { return (*core.Proc)(s.p) }

func (s *supervisor) now() time.Duration { return s.loop.Deadline(0).When }

func (s *supervisor) init() error {
	s.p.AtExit(s.terminate)
	// A generated ID must avoid those of later children too.
	for _, spec := range s.Children {
		s.byID.put(spec.ID, new(child))
	}
	s.byID.remove("")
	all := make([]*child, len(s.Children))
	for i, spec := range s.Children {
		all[i] = s.add(spec)
	}
	s.Children = nil // lest it keep a Temporary child's Spec
	for _, c := range all {
		if err := s.start(s.p, c); err != nil {
			return err
		}
	}
	return nil
}

func (s *supervisor) add(spec Child) *child {
	c := &child{Child: spec}
	for spec.ID == "" && (c.ID == "" || s.byID.m[c.ID] != nil) {
		s.unnamed++
		c.ID = "#" + strconv.Itoa(s.unnamed)
	}
	s.children.Push(&c.node, c)
	s.byID.put(c.ID, c)
	return c
}

// markFinished is for a child that is down and that no restart will bring back.
func (s *supervisor) markFinished(c *child) {
	s.releaseNames(c)
	s.clearPending(c)
	s.countSignificant(c, false)
	c.asyncStop.finish(nil)
	if (c.dynamic || c.Restart == Temporary) && s.children.Remove(&c.node) {
		s.byID.remove(c.ID)
	}
}

// countSignificant says whether c, if it is significant, keeps the tree from an automatic shutdown.
func (s *supervisor) countSignificant(c *child, active bool) {
	switch active = active && c.Significant; {
	case active && !c.counted:
		s.significant++
	case !active && c.counted:
		s.significant--
	}
	c.counted = active
}

// dropSpec frees what c was started from, if it will not be started again.
func (c *child) dropSpec() {
	if c.Restart == Temporary {
		c.Spec, c.Options = nil, nil
	}
}

func (s *supervisor) watch(c *child, ref proc.MonitorRef) {
	if c.ref = ref; c.pid != (proc.PID{}) {
		c.last = procOf(c.pid).Key().Serial
	}
	s.byRef.put(ref, c)
}

// unwatch also withdraws a queued Down.
func (s *supervisor) unwatch(c *child) {
	s.p.Demonitor(c.ref)
	s.byRef.remove(c.ref)
	c.ref = proc.MonitorRef{}
}

func (s *supervisor) info(_ *proc.Proc, m proc.Msg) error {
	down, _ := m.Value.(proc.Down)
	c := s.byRef.m[down.Ref]
	if c == nil {
		call.Unexpected(s.self(), m.From, buf.Buf(m.Buf), m.Value)
		return nil
	}
	s.byRef.remove(c.ref)
	c.pid, c.ref = proc.PID{}, proc.MonitorRef{}
	if err := s.pendingKills.awaitAll(); err != nil {
		return err
	}
	if c.asyncStart != nil {
		s.finishStart(c)
		return nil
	}
	return s.exited(c, down.Reason)
}
