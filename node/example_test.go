package node_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

type Order struct {
	Item    string
	ReplyTo proc.PID
}

type Shipped struct{ Item string }

var (
	place      = svr.NewMethod[Order, int]("shop.place")
	errSoldOut = errors.New("shop: sold out")

	encoding = node.Encoding{
		Types:  []node.Type{node.NewType[Shipped]("shop.Shipped")},
		Errors: []error{errSoldOut},
	}

	shop = svr.Def[*int]{
		Init: func(*proc.Proc) (*int, error) { return new(1), nil },
		Routes: []svr.Route[*int]{svr.Handle(place, func(stock *int, _ context.Context, o Order) (int, error) {
			if *stock == 0 {
				return 0, fmt.Errorf("%s: %w", o.Item, errSoldOut)
			}
			*stock--
			return *stock, o.ReplyTo.SendValue(Shipped{o.Item})
		})},
	}
)

// serveShop is the other program: it runs a shop until its link ends.
func serveShop(c node.Conn) {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		n, err := node.New(p.Loop(), node.Config{Name: "shop", Encoding: encoding})
		if err != nil {
			return err
		}
		if _, err := shop.Start(p, proc.WithName("shop")); err != nil {
			return err
		}
		link, err := n.Accept(p, c)
		if err != nil {
			return err
		}
		_ = link.Wait(p)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	here, there := net.Pipe() // or a socket, from xnet or xtls
	go serveShop(xnet.Wrap(there))

	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		n, err := node.New(p.Loop(), node.Config{Encoding: encoding})
		if err != nil {
			return err
		}
		link, err := n.Connect(p, xnet.Wrap(here))
		if err != nil {
			return err
		}
		shop := n.Named(link.Peer().ID, "shop")
		if _, err := place.Call(p, shop, Order{"tea", p.Self()}); err != nil {
			return err
		}
		shipped, err := proc.RecvAs[Shipped](p, xtc.Forever)
		if err != nil {
			return err
		}
		fmt.Println("shipped:", shipped.Item)
		_, err = place.Call(p, shop, Order{"tea", p.Self()})
		fmt.Println("sold out:", errors.Is(err, errSoldOut))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// shipped: tea
	// sold out: true
}

// When a link breaks, every monitor across it fires.
func ExampleNode_Disconnect() {
	here, there := net.Pipe()
	go serveShop(xnet.Wrap(there))

	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		n, err := node.New(p.Loop(), node.Config{})
		if err != nil {
			return err
		}
		link, err := n.Connect(p, xnet.Wrap(here))
		if err != nil {
			return err
		}
		shop, err := n.Named(link.Peer().ID, "shop").Resolve(p)
		if err != nil {
			return err
		}
		p.Monitor(shop)
		n.Disconnect(link.Peer().ID, errors.New("its lease has run out"))
		down, err := proc.RecvAs[proc.Down](p, xtc.Forever)
		fmt.Println(errors.Is(down.Reason, xtc.ErrNodeDown))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: true
}
