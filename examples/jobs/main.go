// Jobs is a job queue with deferred replies and retries. A caller waits for its own
// job while the queue serves others, and a job that fails or panics is tried again.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// work stands for something unreliable. Its input says how it behaves.
func work(_ context.Context, input string, attempt int) (string, error) {
	switch {
	case input == "panics once" && attempt == 1:
		panic("bad luck")
	case input == "fails twice" && attempt <= 2, input == "always fails":
		return "", errors.New("unavailable")
	}
	return fmt.Sprintf("done at attempt %d", attempt), nil
}

func run(ctx context.Context, out io.Writer) error {
	return proc.Run(ctx, func(p *proc.Proc) error {
		jobs, err := config{work: work, workers: 2, attempts: 3, limit: 100, backoff: 50 * time.Millisecond}.Start(p)
		if err != nil {
			return err
		}
		inputs := []string{"works", "panics once", "fails twice", "always fails"}
		var results []svr.Future[string]
		for _, input := range inputs {
			results = append(results, submit.Go(p, jobs, input))
		}
		for i, result := range results {
			output, err := result.Wait(p)
			if e, ok := errors.AsType[*svr.CallError](err); ok {
				output = e.Err.Error()
			}
			fmt.Fprintf(out, "%s: %s\n", inputs[i], output)
		}
		return nil
	}, xtc.WithLogger(slog.New(slog.DiscardHandler))) // the failures here are the point
}
