package xtc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func ExampleNewLoop() {
	ctx := context.Background()
	l := xtc.NewLoop(xtc.WithMaxProcs(1000))
	printer, err := proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
		defer m.Release()
		fmt.Printf("%s\n", m.Bytes())
		return nil
	}).Start(ctx, proc.WithLoop(l))
	if err != nil {
		log.Fatal(err)
	}
	if err := printer.Send([]byte("handled before the loop ends")); err != nil {
		log.Fatal(err)
	}
	if err := l.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("dropped:", l.Stats().Dropped)
	// Output:
	// handled before the loop ends
	// dropped: 0
}

func ExampleBuf() {
	b := xtc.Clone([]byte("> hello"))
	b = b.Slice(2, b.Len()).Append('!') // each step consumes the handle before it
	defer b.Release()
	fmt.Printf("%s\n", b.Bytes())
	// Output: hello!
}

func ExampleBuf_Split() {
	header, body := xtc.Clone([]byte("HEADbody")).Split(4)
	defer body.Release()
	fmt.Printf("%s\n", header.Bytes())
	header.Release() // the body stays valid
	fmt.Printf("%s\n", body.Bytes())
	// Output:
	// HEAD
	// body
}
