package wal_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/goxtc/goxtc/examples/wal"
	"github.com/goxtc/goxtc/proc"
)

func Example() {
	dir, err := os.MkdirTemp("", "wal")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	err = proc.Run(context.Background(), func(p *proc.Proc) error {
		journal, err := wal.Log{Dir: dir}.Start(p)
		if err != nil {
			return err
		}
		index, err := wal.Append.Call(p, journal, wal.Batch([]byte("debit 5"), []byte("credit 5")))
		if err != nil {
			return err
		}
		span, err := wal.Locate.Call(p, journal, index)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(span.File)
		if err != nil {
			return err
		}
		records, err := wal.Records(data[span.Offset:][:span.Len])
		fmt.Printf("%q\n", records[index-span.First:])
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: ["debit 5" "credit 5"]
}
