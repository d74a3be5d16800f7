package wal

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
)

// BenchmarkCommit has each writer commit 128-byte records, one at a time. The peer is
// the same log without groups: a mutex around a write and a sync of an os.File.
func BenchmarkCommit(b *testing.B) {
	record := make([]byte, 128)
	for _, writers := range []int{1, 16, 256} {
		b.Run(fmt.Sprintf("writers=%d/wal", writers), func(b *testing.B) {
			looptest.Run(b, func(p *proc.Proc) {
				log := looptest.Start(b, p, Log{Dir: b.TempDir()})
				before := syncs(b, p, log)
				drive(b, writers, func() error {
					_, err := Append.Call(b.Context(), log, Batch(record))
					return err
				})
				b.ReportMetric(float64(b.N)/float64(syncs(b, p, log)-before), "commits/fsync")
			})
		})
		b.Run(fmt.Sprintf("writers=%d/mutex", writers), func(b *testing.B) {
			f, err := os.Create(filepath.Join(b.TempDir(), "log"))
			ok(b, err)
			defer f.Close()
			var mu sync.Mutex
			drive(b, writers, func() error {
				entry := append(Header(record), record...)
				mu.Lock()
				defer mu.Unlock()
				if _, err := f.Write(entry); err != nil {
					return err
				}
				return f.Sync()
			})
		})
	}
}

func drive(b *testing.B, writers int, commit func() error) {
	var begun atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for range writers {
		wg.Go(func() {
			for begun.Add(1) <= int64(b.N) {
				if err := commit(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
}
