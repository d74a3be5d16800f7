package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/goxtc/goxtc/examples/internal/kaka/client"
	"github.com/goxtc/goxtc/examples/wal"
)

// batchLines keeps the headers of a batch of short lines within wal.MaxBatch.
const batchLines = 16 << 10

// produce makes a record of each line, byte for byte but for its "\n". The lines that
// one read brings go as one batch, so a file is quick and a typed line does not wait.
func produce(ctx context.Context, c *client.Client, partition uint16, in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, wal.MaxRecord+1), wal.MaxRecord+1)
	var batch [][]byte
	lines.Split(func(data []byte, atEOF bool) (used int, token []byte, err error) {
		batch, atEOF = batch[:0], atEOF && lines.Err() == nil // a failed read ends no line
		for line := range bytes.Lines(data) {
			record, whole := bytes.CutSuffix(line, []byte("\n"))
			if !whole && !atEOF || len(batch) == batchLines {
				break
			}
			batch, used = append(batch, record), used+len(line)
			token = data[:used]
		}
		return used, token, nil
	})
	stored, last := 0, uint64(0)
	for lines.Scan() {
		first, err := c.Produce(ctx, partition, batch...)
		if err != nil {
			return fmt.Errorf("after %d stored lines: %w", stored, err)
		}
		stored, last = stored+len(batch), first+uint64(len(batch))-1
	}
	switch err := lines.Err(); {
	case err == bufio.ErrTooLong:
		return fmt.Errorf("line %d is longer than %d bytes; those before it are stored", stored+1, wal.MaxRecord)
	case err != nil:
		return fmt.Errorf("after %d stored lines: %w", stored, err)
	case stored == 0:
		_, err = fmt.Fprintln(out, "records stored: 0")
		return err
	}
	_, err := fmt.Fprintf(out, "records stored: %d, the last at index %d\n", stored, last)
	return err
}

// fetch prints the records from an index on, until it has caught up.
func fetch(ctx context.Context, c *client.Client, partition uint16, from uint64, out io.Writer) error {
	w := bufio.NewWriter(out)
	for {
		records, end, err := c.Fetch(ctx, partition, from)
		if err != nil {
			return err
		}
		for _, r := range records {
			_, _ = w.Write(r) // Flush reports an error
			_ = w.WriteByte('\n')
		}
		from += uint64(len(records))
		if err := w.Flush(); err != nil || from >= end {
			return err
		}
	}
}
