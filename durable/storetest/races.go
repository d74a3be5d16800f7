package storetest

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/durable"
)

// together runs n goroutines, and fails the test with their errors.
func (c *check) together(n int, f func(i int) error) {
	c.t.Helper()
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = f(i) })
	}
	wg.Wait()
	must(0, errors.Join(errs...))(c)
}

// racingOwners has owners depose each other as they append a byte to the same servers' states,
// and send a message with each. Just the writes that were not fenced must be there.
func racingOwners(c *check) {
	const owners, rounds = 4, 25
	servers := []durable.ID{a, b, kind.ID("c"), kind.ID("d")}
	var mu sync.Mutex
	applied, epochs := map[durable.ID]int{}, map[string]bool{}
	c.together(owners, func(owner int) error {
		ids := slices.Clone(servers)
		if owner%2 == 1 {
			slices.Reverse(ids) // which must not deadlock
		}
		for range rounds {
			records, err := c.store.Load(c.ctx, ids, never)
			if err != nil {
				return err
			}
			var writes []durable.Write
			for i, r := range records {
				writes = append(writes, durable.Write{
					ID: ids[i], Epoch: r.Epoch, State: append(slices.Clip(r.State), '+'), Send: []durable.Task{message(ids[i], ids[i], "+", 1)},
				})
			}
			fenced, err := c.store.Commit(c.ctx, writes)
			mu.Lock()
			for i := 0; err == nil && i < len(writes); i++ {
				epoch := fmt.Sprint(ids[i], " at ", writes[i].Epoch)
				if epochs[epoch] {
					err = fmt.Errorf("%s had two owners", epoch)
				}
				if epochs[epoch] = true; !fenced[i] {
					applied[ids[i]]++
				}
			}
			mu.Unlock()
			if err != nil {
				return err
			}
		}
		return nil
	})
	for _, id := range servers {
		got := c.read(all(id))
		c.equal("bytes and messages", []int{len(got.State), len(got.Messages)}, []int{max(applied[id], 1), applied[id]})
	}
}

// racingSenders has a receiver take messages as they come. It must get each once, in its sender's order.
func racingSenders(c *check) {
	const senders, rounds = 3, 30
	epoch := c.load(z).Epoch
	var sending sync.WaitGroup
	sending.Add(senders)
	done := make(chan struct{})
	go func() {
		sending.Wait()
		close(done)
	}()
	next := map[durable.ID]int{}
	c.together(senders+1, func(i int) error {
		if i == senders {
			return c.receive(epoch, next, done)
		}
		defer sending.Done()
		from := kind.ID(fmt.Sprint(i))
		records, err := c.store.Load(c.ctx, []durable.ID{from}, never)
		for n := 0; err == nil && n < 2*rounds; n += 2 {
			_, err = c.store.Commit(c.ctx, []durable.Write{{ID: from, Epoch: records[0].Epoch, State: []byte("sender"), Send: []durable.Task{
				message(from, z, fmt.Sprint(n), 1), message(from, z, fmt.Sprint(n+1), 1),
			}}})
		}
		return err
	})
	for i := range senders {
		c.equal("messages from one sender", next[kind.ID(fmt.Sprint(i))], 2*rounds)
	}
}

func (c *check) receive(epoch int64, next map[durable.ID]int, sent <-chan struct{}) error {
	for last := false; ; {
		select {
		case <-sent:
			last = true
		default:
		}
		results, err := c.store.Read(c.ctx, []durable.Query{{ID: z, Messages: 5}})
		if err != nil || last && len(results[0].Messages) == 0 {
			return err
		}
		w := durable.Write{ID: z, Epoch: epoch, State: []byte("receiver")}
		for _, m := range results[0].Messages {
			if string(m.Data) != fmt.Sprint(next[m.From]) {
				return fmt.Errorf("message %s of %v came in place of %d", m.Data, m.From, next[m.From])
			}
			next[m.From]++
			w.Handled = append(w.Handled, m.Seq)
		}
		if _, err := c.store.Commit(c.ctx, []durable.Write{w}); err != nil {
			return err
		}
	}
}
