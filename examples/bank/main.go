// Bank makes transfers between durable accounts, kills a server part-way, and shows that the books
// balance. It needs nothing installed: the server is a copy of this program, on SQLite.
//
// Given a PostgreSQL connection string it runs three nodes instead, with an etcd of its own. Their
// tables are in the schema bank_example, which it leaves there.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/cluster/devetcd"
)

const (
	customers = 20
	opening   = 10_000
	transfers = 2000
	tellers   = 16
)

// A server gets its settings in the environment, where other users cannot read a password.
const databaseVar, etcdVar = "BANK_DATABASE", "BANK_ETCD"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 0:
		err = onSQLite(ctx, os.Stdout)
	case len(args) > 1 || args[0] == "" || args[0][0] == '-':
		err = errors.New("usage: bank [PostgreSQL connection string]")
	case args[0] == "serve":
		err = serve(ctx, os.Getenv(databaseVar), os.Getenv(etcdVar))
	default:
		err = onPostgreSQL(ctx, os.Stdout, args[0])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func onSQLite(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "bank")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return demonstrate(ctx, out, newFleet(1, databaseVar+"="+filepath.Join(dir, "bank.db"), etcdVar+"="))
}

func onPostgreSQL(ctx context.Context, out io.Writer, url string) error {
	etcd, err := devetcd.Start(ctx, devetcd.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()
	return demonstrate(ctx, out, newFleet(3, databaseVar+"="+url, etcdVar+"="+etcd.Endpoints()[0]))
}

func demonstrate(ctx context.Context, out io.Writer, f *fleet) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	defer f.stop()
	for i := range f.servers {
		if err := f.start(i); err != nil {
			return err
		}
	}
	run := rand.Text()[:6] // so that a database can be used again
	name := func(i int) string { return fmt.Sprint(run, "-", i%customers) }
	for i := range customers {
		if _, err := f.call(ctx, name(i), "deposit", "opening", opening); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "opened %d accounts with %d each, on %d server(s)\n", customers, opening, len(f.servers))

	var next atomic.Int64
	errs := make([]error, tellers)
	var wg sync.WaitGroup
	for t := range tellers {
		wg.Go(func() {
			for n := int(next.Add(1)); n <= transfers && errs[t] == nil; n = int(next.Add(1)) {
				if n == transfers/2 {
					fmt.Fprintf(out, "killing a server at transfer %d, with others in progress, and starting it again\n", n)
					errs[t] = f.crash(0)
				}
				_, err := f.call(ctx, name(n), "pay", fmt.Sprint("transfer ", n), Payment{name(n + 1 + n/customers), 1 + n%97})
				if errs[t] = errors.Join(errs[t], err); errs[t] != nil {
					cancel()
				}
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d transfers were acknowledged, and %d attempts had to be repeated\n", transfers, f.repeats.Load())
	return audit(ctx, out, f, name)
}

// audit adds the accounts up, once the last payments have arrived.
func audit(ctx context.Context, out io.Writer, f *fleet, name func(int) string) error {
	for ; ; time.Sleep(20 * time.Millisecond) {
		var sum Account
		for i := range customers {
			a, err := f.call(ctx, name(i), "show", "", struct{}{})
			if err != nil {
				return err
			}
			sum = Account{sum.Balance + a.Balance, sum.Paid + a.Paid, sum.Received + a.Received}
		}
		if sum.Received < sum.Paid {
			continue
		}
		fmt.Fprintf(out, "the accounts hold %d, and have paid %d times and received %d times\n", sum.Balance, sum.Paid, sum.Received)
		if sum != (Account{customers * opening, transfers, transfers}) {
			return errors.New("the books do not balance")
		}
		fmt.Fprintln(out, "the books balance")
		return nil
	}
}
