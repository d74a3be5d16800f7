package pg_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
)

func Example() {
	reader := proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
		defer m.Release()
		fmt.Printf("%s\n", m.Bytes())
		return nil
	})
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		news := pg.Named(p.Loop(), "news")
		for range 2 {
			pid, err := reader.Start(p)
			if err != nil {
				return err
			}
			if err := news.Join(pid); err != nil {
				return err
			}
		}
		for _, f := range news.Send(p, []byte("extra!")).Failed {
			log.Printf("%v missed the news: %v", f.PID, f.Err)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// extra!
	// extra!
}
