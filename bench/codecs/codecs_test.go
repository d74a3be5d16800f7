// Package codecs compares package node's codec with libraries:
//
//	go test -bench . -count 5 ./codecs   # speed
//	go test -v -run Malformed ./codecs   # what each does with bad input
package codecs

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"reflect"
	"strconv"
	"testing"

	"github.com/fxamacker/cbor/v2"
	shamaton "github.com/shamaton/msgpack/v3"
	vmihailenco "github.com/vmihailenco/msgpack/v5"

	"github.com/goxtc/goxtc/node"
)

type codec struct {
	name      string
	format    string
	marshal   func(v any) ([]byte, error)
	unmarshal func(data []byte, v any) error
}

func codecs() []codec {
	ours := node.CBOR()
	return []codec{
		{"node.CBOR", "cbor", ours.Marshal, ours.Unmarshal},
		{"fxamacker", "cbor", cbor.Marshal, cbor.Unmarshal},
		{"shamaton", "msgpack", shamaton.Marshal, shamaton.Unmarshal},
		{"vmihailenco", "msgpack", vmihailenco.Marshal, vmihailenco.Unmarshal},
		{"gob", "gob", marshalGob, func(data []byte, v any) error { return gob.NewDecoder(bytes.NewReader(data)).Decode(v) }},
		{"json", "json", json.Marshal, json.Unmarshal},
	}
}

// marshalGob repeats the type in each value. A node needs values that stand alone, as its
// servers decode them in any order, skip some and pass others on.
func marshalGob(v any) ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(v)
	return b.Bytes(), err
}

type line struct {
	SKU   string
	Count int
	Price float64
}

type order struct {
	ID       uint64
	Customer string
	Urgent   bool
	Lines    []line
	Note     []byte
	Stock    map[string]int
}

func orderOf(lines, note int) order {
	o := order{ID: 1 << 40, Customer: "customer-0042", Urgent: true, Note: bytes.Repeat([]byte{7}, note)}
	for i := range lines {
		o.Lines = append(o.Lines, line{"sku-123456", i + 1, 9.95})
	}
	return o
}

func stocked(n int) order {
	o := orderOf(1, 8)
	o.Stock = map[string]int{}
	for i := range n {
		o.Stock["sku-"+strconv.Itoa(i)] = i
	}
	return o
}

// BenchmarkRoundTrip encodes and decodes one value.
func BenchmarkRoundTrip(b *testing.B) {
	for _, load := range []struct {
		name string
		sent order
	}{{"small", orderOf(1, 8)}, {"list", orderOf(100, 8)}, {"map", stocked(100)}, {"bytes", orderOf(1, 16<<10)}} {
		for _, c := range codecs() {
			b.Run(load.name+"/"+c.name, func(b *testing.B) {
				var got order
				var data []byte
				for b.Loop() {
					var err error
					if data, err = c.marshal(&load.sent); err != nil {
						b.Fatal(err)
					}
					got = order{}
					if err = c.unmarshal(data, &got); err != nil {
						b.Fatal(err)
					}
				}
				if !reflect.DeepEqual(got, load.sent) {
					b.Fatalf("got %+v", got)
				}
				b.ReportMetric(float64(len(data)), "bytes")
			})
		}
	}
}
