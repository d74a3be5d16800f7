package aio_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Three writes are in flight at once, and one sync then covers them all.
func Example() {
	dir, err := os.MkdirTemp("", "aio")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	err = proc.Run(context.Background(), func(p *proc.Proc) error {
		f, err := aio.Open(p, filepath.Join(dir, "log"), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		defer f.Close()

		records := []string{"one ", "two ", "six "}
		for i, record := range records {
			if err := f.StartWrite(p, xtc.Clone([]byte(record)), int64(4*i), uint64(i)); err != nil {
				return err
			}
		}
		for range records {
			c, err := proc.RecvAs[aio.Completion](p, xtc.Forever)
			if err != nil {
				return err
			}
			c.Release()
			if c.Err != nil {
				return c.Err
			}
		}
		if err := f.Datasync(p); err != nil {
			return err
		}

		data := make([]byte, 11)
		_, err = f.ReadAt(p, data, 0)
		fmt.Printf("%s\n", data)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: one two six
}
