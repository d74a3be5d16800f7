package ws_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net"

	"github.com/coder/websocket"

	xhttp "github.com/goxtc/goxtc/http"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/ws"
)

func Example() {
	shout := ws.Handler{Conn: func(c *ws.Conn) proc.Spec {
		return proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
			defer m.Release()
			return c.Send(ws.Text, bytes.ToUpper(m.Bytes()))
		})
	}}

	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		var url string
		server := xhttp.Server{Addr: "127.0.0.1:0", Handler: shout, Listening: func(a net.Addr) { url = "ws://" + a.String() }}
		if _, err := server.Start(p); err != nil {
			return err
		}
		browser, _, err := websocket.Dial(p, url, nil)
		if err != nil {
			return err
		}
		if err := browser.Write(p, websocket.MessageText, []byte("hello")); err != nil {
			return err
		}
		_, answer, err := browser.Read(p)
		if err != nil {
			return err
		}
		fmt.Printf("%s\n", answer)
		return browser.Close(websocket.StatusNormalClosure, "")
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: HELLO
}
