//go:build linux && !race

package faults

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/testenv"
)

// killed is the test's own event: it has killed Node.
const killed kind = "killed"

func TestFaults(t *testing.T) {
	testenv.NeedLong(t)
	if os.Geteuid() != 0 {
		missing(t, "root")
	}
	for _, program := range []string{"ip", "nft"} {
		if _, err := exec.LookPath(program); err != nil {
			missing(t, program)
		}
	}
	takeTurn(t)
	var wg sync.WaitGroup // t.Parallel would run only as many as there are cores
	for _, s := range []struct {
		name  string
		lease time.Duration
		fault func(*lab)
	}{
		{"kill", 3 * time.Second, killNode},
		{"freeze", 3 * time.Second, freezeNode},
		{"cut_from_etcd", 4 * time.Second, cutFromEtcd},
		{"cut_from_peers", 6 * time.Second, cutFromPeers},
		{"kill_leader", 10 * time.Second, loseLeader(syscall.SIGKILL)},
		{"freeze_leader", 10 * time.Second, loseLeader(syscall.SIGSTOP)},
		{"lose_quorum", 4 * time.Second, loseQuorum},
	} {
		wg.Go(func() {
			t.Run(s.name, func(t *testing.T) {
				l := newLab(t, s.lease)
				s.fault(l)
				l.awaitHealth()
				l.check()
			})
		})
	}
	wg.Wait()
}

// takeTurn waits for any other run on this machine. The labs of one need most of a core, and
// an etcd that is starved keeps no promise. The lock is a socket's name, which leaves no file.
func takeTurn(t *testing.T) {
	for ; ; time.Sleep(250 * time.Millisecond) {
		lock, err := net.Listen("unix", "@goxtc-cluster-faults")
		if err == nil {
			t.Cleanup(func() { lock.Close() })
			return
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			t.Fatal(err)
		}
	}
}

func others(i int) []int { return []int{(i + 1) % 3, (i + 2) % 3} }

// across returns the open streams to and from a node.
func (l *lab) across(i int) []event {
	return slices.DeleteFunc(l.streams(), func(s event) bool { return s.Node != i && s.PeerName != nodeHosts[i] })
}

func (l *lab) awaitDowns(streams []event) {
	l.Helper()
	for _, s := range streams {
		l.await("a monitor to fire", down, func(e event) bool { return e.ID == s.ID })
	}
}

func (l *lab) awaitHandOver(from event) {
	l.Helper()
	l.await("a hand-over", started, func(e event) bool { return e.Key == singleton && e.Token > from.Token })
	l.awaitProgress(others(from.Node)...)
}

func (l *lab) awaitNewIncarnation(i int, since int64) {
	l.Helper()
	for _, observer := range others(i) {
		seen := func(e event) bool { return e.Node == observer && e.PeerName == nodeHosts[i] }
		for _, old := range l.find(joined, func(e event) bool { return seen(e) && e.At < since }) {
			l.await("the node to have left", left, func(e event) bool { return seen(e) && e.Peer == old.Peer })
		}
		l.await("the node to have joined", joined, func(e event) bool { return seen(e) && e.At > since })
	}
}

// delayWrite holds up one of the singleton's writes. The function lets it arrive, and
// waits for its refusal.
func (l *lab) delayWrite() (arrive func()) {
	d := &delay{singleton, make(chan struct{}), make(chan struct{})}
	refused := func() int {
		l.store.mu.Lock()
		defer l.store.mu.Unlock()
		return l.store.refused
	}
	l.store.mu.Lock()
	l.store.delay = d
	l.store.mu.Unlock()
	select {
	case <-d.held:
	case <-time.After(longWait):
		l.Fatal("the singleton does not write")
	}
	return func() {
		before := refused()
		close(d.resume)
		l.eventually("the late write to be refused", func() bool { return refused() > before })
	}
}

// The node is started again at once, on the same address, while its old lease runs on.
func killNode(l *lab) {
	arrive := l.delayWrite()
	old, since := l.holder(), now()
	streams := slices.DeleteFunc(l.across(old.Node), func(s event) bool { return s.Node == old.Node })
	kill(l.nodes[old.Node].cmd)
	l.record(event{Kind: killed, Node: old.Node, At: now()})
	l.startNode(old.Node)
	l.awaitDowns(streams)
	l.awaitHandOver(old)
	arrive()
	l.awaitNewIncarnation(old.Node, since)
}

func freezeNode(l *lab) {
	arrive := l.delayWrite()
	old, since := l.holder(), now()
	streams, process := l.across(old.Node), l.nodes[old.Node].cmd.Process
	l.ok(process.Signal(syscall.SIGSTOP))
	l.awaitHandOver(old)
	l.ok(process.Signal(syscall.SIGCONT))
	arrive()
	l.awaitDowns(streams)
	l.awaitNewIncarnation(old.Node, since)
}

func cutFromEtcd(l *lab) {
	old, since := l.holder(), now()
	streams := l.across(old.Node)
	l.nodes[old.Node].cut(etcdHosts...)
	l.awaitHandOver(old)
	l.awaitDowns(streams)
	l.nodes[old.Node].heal()
	l.awaitNewIncarnation(old.Node, since)
}

// Only etcd declares a node dead, so the singleton stays where it is.
func cutFromPeers(l *lab) {
	old := l.holder()
	defer l.mustStay(old)()
	streams, peers := l.across(old.Node), others(old.Node)
	l.nodes[old.Node].cut(nodeHosts[peers[0]], nodeHosts[peers[1]])
	l.awaitDowns(streams)
	l.nodes[old.Node].heal()
	l.awaitHealth()
}

func loseLeader(by syscall.Signal) func(*lab) {
	return func(l *lab) {
		defer l.mustStay(l.holder())()
		l.ok(l.members[l.etcdLeader()].Process.Signal(by))
		time.Sleep(l.lease * 7 / 8) // a node that cannot renew has given up by now
		l.awaitProgress(0, 1, 2)
	}
}

// mustStay returns a check that the singleton has not moved, unless the machine was too
// busy to tell.
func (l *lab) mustStay(old event) (check func()) {
	starved := l.probeEtcd()
	return func() {
		switch got := l.holder(); {
		case got == old:
		case starved() || len(l.find(stalled, nil)) > 0:
			l.Log("the singleton moved, but etcd or a node was starved")
		default:
			l.Errorf("the singleton moved from %+v to %+v", old, got)
		}
	}
}

func loseQuorum(l *lab) {
	since, follower := now(), others(l.etcdLeader())
	kill(l.members[follower[0]]) // the leader is left, and believes in itself for a while
	kill(l.members[follower[1]])
	l.eventually("every holder to stop", func() bool { return len(l.find(started, nil)) == len(l.find(stopped, nil)) })
	if len(l.streams()) != 6 && len(l.find(stalled, nil)) == 0 {
		l.Error("links broke although nobody was declared dead")
	}
	l.startEtcd(follower[0])
	for i := range l.nodes {
		l.await("a new incarnation", joined, func(e event) bool { return e.Node == i && e.PeerName == nodeHosts[i] && e.At > since })
	}
}

// check winds the nodes up, and then holds the whole history to the guarantees.
func (l *lab) check() {
	for i := range l.nodes {
		l.ok(l.nodes[i].input.Close())
	}
	l.eventually("the nodes to finish", func() bool { return len(l.find(finished, nil)) == len(l.nodes) })
	for _, key := range counters {
		l.checkCounter(key)
		l.checkHolders(key)
	}
	l.checkStreams()
	l.Logf("%d calls, %d holders, %d streams, %d Downs, %d gaps, %d stalls", len(l.find(calling, nil)), len(l.find(started, nil)),
		len(l.find(opened, nil)), len(l.find(down, nil)), len(l.find(gap, nil)), len(l.find(stalled, nil)))
}

func (l *lab) checkCounter(key string) {
	last := map[int64]event{}
	for _, k := range []kind{calling, returned} {
		for _, e := range l.find(k, func(e event) bool { return e.Key == key }) {
			last[e.ID] = e
		}
	}
	var calls []event
	for _, e := range last {
		calls = append(calls, e)
	}
	if !l.store.linearizable(calls) {
		l.Errorf("the history of %s is not linearizable: %+v", key, calls)
	}
}

// checkHolders requires each holder to have stopped before the next token's started. The
// only excuse is that its program was not running.
func (l *lab) checkHolders(key string) {
	starts := l.find(started, func(e event) bool { return e.Key == key })
	slices.SortFunc(starts, byToken)
	for i, next := range starts[1:] {
		old := starts[i]
		ended := func(e event) bool { return e.Node == old.Node && old.At < e.At && e.At < next.At }
		stops := l.find(stopped, func(e event) bool { return ended(e) && e.Key == key && e.Token == old.Token })
		stalls := l.find(stalled, func(e event) bool {
			return e.Node == old.Node && e.Began < next.At && e.At > next.At-int64(l.lease)
		})
		if old.Token == next.Token || len(stops)+len(l.find(killed, ended))+len(stalls) == 0 {
			l.Errorf("%+v overlaps %+v", old, next)
		}
	}
}

func (l *lab) checkStreams() {
	for _, s := range l.find(opened, nil) {
		same := func(e event) bool { return e.ID == s.ID }
		downs, gaps := l.fired(s), l.find(gap, same)
		died := len(l.find(killed, func(e event) bool { return e.Node == s.Node && e.At > s.At })) > 0
		switch {
		case len(downs) > 1 || len(downs) == 1 && downs[0].Value != 1:
			l.Errorf("the monitor of %+v got %+v", s, downs)
		case slices.ContainsFunc(gaps, func(e event) bool { return e.Value < 0 }):
			l.Errorf("%+v arrived out of order: %+v", s, gaps)
		case len(downs) == 0 && !died && (len(gaps) > 0 || len(l.find(complete, same)) == 0):
			l.Errorf("%+v lost mail with no Down: %+v", s, gaps)
		}
	}
}
