package codec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/codec"
)

var plain codec.Codec

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func says(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one with %q", err, text)
		}
	}
}

func pointerTo(v any) any {
	p := reflect.New(reflect.TypeOf(v))
	p.Elem().Set(reflect.ValueOf(v))
	return p.Interface()
}

// convey encodes v, and decodes that as the type to.
func convey(v any, to reflect.Type) (any, error) {
	data, err := plain.Marshal(pointerTo(v))
	if err != nil {
		return nil, fmt.Errorf("at the sender: %w", err)
	}
	got := reflect.New(to)
	err = plain.Unmarshal(data, got.Interface())
	return got.Elem().Interface(), err
}

var noon = time.Date(2024, 2, 29, 12, 0, 0, 4, time.UTC)

type (
	Audit struct{ ID string }
	Order struct{ ID string }
	inner struct{ N int }
	chain struct{ Next *chain }
	octet uint8
)

// A colour has a name, unless it is zero.
type colour uint8

var colours = []string{"red", "green"}

func (c colour) MarshalText() ([]byte, error) {
	if c == 0 {
		return nil, errors.New("no colour")
	}
	return []byte(colours[min(int(c), len(colours))-1]), nil
}

func (c *colour) UnmarshalText(text []byte) error {
	if *c = colour(slices.Index(colours, string(text)) + 1); *c == 0 {
		return errors.New("no such colour")
	}
	return nil
}

// A sealed has only its methods to cross by, and they keep the bytes that they are given.
type sealed struct{ b []byte }

func (s sealed) MarshalBinary() ([]byte, error) { return s.b, nil }
func (s *sealed) UnmarshalBinary(data []byte) error {
	if len(data) > 0 {
		s.b = data
	}
	return nil
}

// A counter's methods are small enough to be inlined into those of a type that embeds it.
type counter struct{}

func (counter) MarshalText() ([]byte, error) { return nil, nil }
func (*counter) UnmarshalText([]byte) error  { return nil }

// These embed a type with marshalling methods.
type (
	reading struct {
		time.Time
		Celsius float64
	}
	boxed[T any] struct {
		sealed
		V T
	}
	counted struct {
		counter
		N int
	}
	halfOwn struct {
		slog.Level
		N int
	}
	stamp struct {
		time.Time
		n int
	}
	genericStamp[T any] struct {
		colour
		n int
	}
)

func (*halfOwn) UnmarshalText([]byte) error { return nil }

func (s stamp) MarshalText() ([]byte, error) { return fmt.Append(nil, s.Unix(), s.n), nil }

func (s *stamp) UnmarshalText(text []byte) error {
	var seconds int64
	_, err := fmt.Sscan(string(text), &seconds, &s.n)
	s.Time = time.Unix(seconds, 0).UTC()
	return err
}

func (s genericStamp[T]) MarshalText() ([]byte, error) {
	return fmt.Append(nil, uint8(s.colour), s.n), nil
}

func (s *genericStamp[T]) UnmarshalText(text []byte) error {
	_, err := fmt.Sscan(string(text), (*uint8)(&s.colour), &s.n)
	return err
}

// These have one method of a pair.
type (
	secret   string
	logged   struct{ A, B int }
	readOnly int
)

func (secret) MarshalText() ([]byte, error)   { return []byte("***"), nil }
func (logged) MarshalBinary() ([]byte, error) { return []byte("logged"), nil }
func (*readOnly) UnmarshalText([]byte) error  { return errors.New("not for the codec") }

// These have methods that lose something.
type (
	price struct {
		Cents    int
		Currency string
	}
	labels  []string
	anyCase struct{ s string }
)

func (p price) MarshalText() ([]byte, error) { return fmt.Append(nil, p.Cents), nil }

func (p *price) UnmarshalText(text []byte) (err error) {
	p.Cents, err = strconv.Atoi(string(text))
	return err
}

func (l labels) MarshalText() ([]byte, error)     { return []byte(strings.Join(l, ",")), nil }
func (l *labels) UnmarshalText(text []byte) error { *l = strings.Split(string(text), ","); return nil }

func (a anyCase) MarshalText() ([]byte, error)     { return []byte(a.s), nil }
func (a *anyCase) UnmarshalText(text []byte) error { a.s = strings.ToLower(string(text)); return nil }

type touchy struct{}

func (touchy) MarshalText() ([]byte, error) { panic("marshal") }
func (*touchy) UnmarshalText([]byte) error  { panic("unmarshal") }

// A sparse is 4 KiB in memory, and a few bytes when encoded.
type sparse struct {
	Big [512]int64 `cbor:",omitzero"`
}

// onlyID has methods that forget Rest.
type onlyID[T any] struct {
	ID   string
	Rest T
}

func (v onlyID[T]) MarshalText() ([]byte, error)  { return []byte(v.ID), nil }
func (v *onlyID[T]) UnmarshalText(b []byte) error { v.ID = string(b); return nil }

// viaJSON keeps what JSON does, which is nothing of a secretive.
type viaJSON[T any] struct{ V T }

func (v viaJSON[T]) MarshalBinary() ([]byte, error)  { return json.Marshal(v.V) }
func (v *viaJSON[T]) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, &v.V) }

type secretive struct {
	Secret int `json:"-"`
}

// A circle comes back pointing to itself.
type circle struct{ Next *circle }

func (*circle) MarshalText() ([]byte, error) { return nil, nil }
func (c *circle) UnmarshalText([]byte) error { c.Next = c; return nil }

// A shell has methods that forget what it embeds.
type shell struct{ secretive }

func (shell) MarshalText() ([]byte, error) { return nil, nil }
func (*shell) UnmarshalText([]byte) error  { return nil }
