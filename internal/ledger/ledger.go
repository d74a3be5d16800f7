// Package ledger is the workload of the fault tests, and the judge of what it leaves. Its accounts
// keep enough to show an effect that was lost, doubled or out of order.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/svr"
)

// Kind is that of the accounts.
const Kind durable.Kind = "account"

// An Account starts with nothing, and may be overdrawn.
type Account struct {
	Ops        int // that have had their effect
	Balance    int
	Sent, Got  map[string]int // credits, by the other account
	Disorder   int            // credits that came out of turn
	Set, Fired int            // timers
	Early      int            // timers that fired before their time
	Casts      int
}

// A Verb is what an Op does. All but Read and Botch add one to Ops.
type Verb int

// The verbs.
const (
	Read   Verb = iota
	Pay         // sends a credit
	Remind      // sets a timer, which sets itself again once
	Botch       // does both, and then fails
	verbs
)

// An Op is a request. Its answer is the account's Ops after it.
type Op struct {
	Verb   Verb
	To     string
	Amount int
	After  time.Duration
}

// Changes reports whether o adds to Ops.
func (o Op) Changes() bool { return o.Verb == Pay || o.Verb == Remind }

type credit struct {
	From           string
	Number, Amount int
}

type reminder struct {
	Name  string
	At    time.Time
	Again bool
}

// The methods that callers use. Tick adds one to Casts.
var (
	Do   = svr.NewMethod[Op, int]("do")
	Tick = svr.NewMethod[struct{}, struct{}]("tick")
	Show = svr.NewMethod[struct{}, Account]("show")

	receive = svr.NewMethod[credit, struct{}]("credit")
	fire    = svr.NewMethod[reminder, struct{}]("fire")
)

// ErrBotched is the error of a Botch.
var ErrBotched = errors.New("ledger: botched on purpose")

// Def returns that of the accounts.
func Def(idle time.Duration) durable.AnyDef {
	return durable.Def[Account]{Kind: Kind, Idle: idle, Routes: []svr.Route[*Account]{
		svr.Handle(Do, (*Account).do), svr.Handle(receive, (*Account).receive), svr.Handle(fire, (*Account).fire),
		svr.Handle(Tick, func(a *Account, _ context.Context, none struct{}) (struct{}, error) {
			a.Casts++
			return none, nil
		}),
		svr.Handle(Show, func(a *Account, _ context.Context, _ struct{}) (Account, error) { return *a, nil }),
	}}
}

func count(m *map[string]int, key string) int {
	if *m == nil {
		*m = map[string]int{}
	}
	(*m)[key]++
	return (*m)[key]
}

func (a *Account) do(ctx context.Context, op Op) (_ int, err error) {
	if op.Verb == Read {
		return a.Ops, nil
	}
	if a.Ops++; op.Verb != Remind {
		a.Balance -= op.Amount
		err = durable.Send(ctx, receive, Kind.ID(op.To), credit{durable.Self(ctx).Key, count(&a.Sent, op.To), op.Amount})
	}
	if op.Verb != Pay {
		err = errors.Join(err, a.set(ctx, reminder{fmt.Sprint(a.Ops), time.Now().Add(op.After), true}))
	}
	if op.Verb == Botch {
		return 0, ErrBotched
	}
	return a.Ops, err
}

func (a *Account) set(ctx context.Context, r reminder) error {
	a.Set++
	return durable.SetTimer(ctx, r.Name, r.At, fire, r)
}

func (a *Account) receive(_ context.Context, c credit) (none struct{}, err error) {
	if a.Balance += c.Amount; count(&a.Got, c.From) != c.Number {
		a.Disorder++
	}
	return none, nil
}

func (a *Account) fire(ctx context.Context, r reminder) (none struct{}, err error) {
	if a.Fired++; time.Now().Before(r.At) {
		a.Early++
	}
	if r.Again {
		return none, a.set(ctx, reminder{r.Name, time.Now().Add(10 * time.Millisecond), false})
	}
	return none, nil
}

// Keys returns those of n accounts.
func Keys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("k", i))
	}
	return keys
}

// Random returns an Op and the key to send it to. A timer is for up to longest.
func Random(r *rand.Rand, keys []string, longest time.Duration) (string, Op) {
	return keys[r.IntN(len(keys))], Op{
		Verb: Verb(r.IntN(int(verbs))), To: keys[r.IntN(len(keys))], Amount: 1 + r.IntN(100), After: time.Duration(r.Int64N(int64(longest))),
	}
}
