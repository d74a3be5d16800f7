package xnet_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"

	xnet "github.com/goxtc/goxtc/net"
)

func ExampleConn_SendFileFrame() {
	ctx := context.Background()
	f, err := os.CreateTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.Remove(f.Name())
	defer f.Close()
	fmt.Fprint(f, "one two three")

	near, far := net.Pipe()
	server, client := xnet.Wrap(near), xnet.Wrap(far)
	defer client.Close()
	go func() {
		defer server.Close()
		if err := server.SendFileFrame(ctx, []byte("word: "), f, 4, 3); err != nil {
			log.Print(err)
		}
	}()
	frame, err := client.RecvFrame(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer frame.Release()
	fmt.Printf("%s\n", frame.Bytes())
	// Output: word: two
}
