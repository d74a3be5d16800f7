package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"time"
)

// errLost is a wrong answer, which no fault excuses.
var errLost = errors.New("acknowledged data is lost or wrong")

// fragment bounds the start of a request, so that none is whole. A silent client that had
// subscribed would be sent messages, and so never be idle.
const fragment = 16

// A client remembers what it was promised, from one connection to the next.
type client interface {
	dial(addr string) error
	// ask makes a request and checks the answer.
	ask(rng *rand.Rand) error
	io.Closer
}

// work keeps c asking at the service's pace. One that churns stays for half a second on average.
func (r *round) work(s *service, c client, churns bool, rng *rand.Rand) error {
	next := time.Now().Add(upTo(rng, s.pace))
	for r.sleep(time.Until(next)) {
		heard, leave := time.Now(), time.Now().Add(upTo(rng, time.Second))
		err := c.dial(s.addr)
		if err == nil {
			s.dialed.Add(1)
			for on := true; on; on = r.sleep(time.Until(next)) && (!churns || time.Now().Before(leave)) {
				asked := time.Now()
				next = next.Add(s.pace)
				if err = c.ask(rng); err != nil {
					break
				}
				heard = asked
				s.acked.Add(1)
			}
			c.Close()
		}
		switch waited := time.Since(heard); {
		case err == nil:
		case errors.Is(err, errLost):
			return err
		case waited >= patience:
			return fmt.Errorf("no answer for %v: %w", waited, err)
		case r.calm && waited < r.limit(): // on a busy machine it may really have been idle
			return fmt.Errorf("a request failed for no reason: %w", err)
		}
	}
	return nil
}

// dial returns a connection that fails after patience, unless it is given more.
func dial(addr string) (*net.TCPConn, error) {
	c, err := (&net.Dialer{Timeout: patience}).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	return c.(*net.TCPConn), c.SetDeadline(time.Now().Add(patience))
}

// misbehave runs f, which must end with the server's hanging up, and says how long that took.
func misbehave(s *service, kind string, f func(*net.TCPConn) error) (time.Duration, error) {
	start := time.Now()
	c, err := dial(s.addr)
	if err == nil {
		defer c.Close()
		err = f(c)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, fmt.Errorf("a %s client was not dropped: %w", kind, err)
	}
	return time.Since(start), nil
}

// stall asks without end and reads nothing. It counts if it lasts until the server's limit.
func (r *round) stall(s *service) error {
	flood := slices.Repeat(s.request, 1+(16<<10)/len(s.request))
	took, err := misbehave(s, "stalled", func(c *net.TCPConn) (err error) {
		for err == nil {
			_, err = c.Write(flood)
		}
		return err
	})
	if took >= r.limit() {
		s.stalled.Add(1)
	}
	return err
}

// trail falls silent in the middle of a request.
func (r *round) trail(s *service, rng *rand.Rand) error {
	took, err := misbehave(s, "silent", func(c *net.TCPConn) error {
		_, _ = c.Write(s.request[:rng.IntN(fragment)]) // the read fails too
		_, err := io.Copy(io.Discard, c)
		return err
	})
	if took >= r.limit() {
		s.silent.Add(1)
	}
	return err
}

// babble sends the start of a request and then noise. Half the time it leaves by a reset.
func (r *round) babble(s *service, rng *rand.Rand) error {
	noise := slices.Concat(s.request[:rng.IntN(fragment)], pattern(rng.Uint64(), 1+rng.IntN(4096)))
	_, err := misbehave(s, "garbage", func(c *net.TCPConn) error {
		if _, err := c.Write(noise); err != nil {
			return err
		}
		if s.garbage.Add(1)%2 == 0 {
			return c.SetLinger(0)
		}
		_ = c.CloseWrite() // the server may have hung up
		_, err := io.Copy(io.Discard, c)
		return err
	})
	return err
}

// pattern returns n bytes that depend on seed alone.
func pattern(seed uint64, n int) []byte {
	b, source := make([]byte, 0, n+8), rand.NewPCG(seed, 0)
	for len(b) < n {
		b = be.AppendUint64(b, source.Uint64())
	}
	return b[:n]
}
