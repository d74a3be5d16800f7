package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"time"
)

// A fleet is the bank's servers, each an OS process, and their client.
type fleet struct {
	env     []string
	servers []atomic.Pointer[server]
	client  http.Client
	repeats atomic.Int64
}

type server struct {
	cmd   *exec.Cmd
	input io.Closer
	addr  string
}

func newFleet(n int, env ...string) *fleet {
	return &fleet{
		env: env, servers: make([]atomic.Pointer[server], n),
		client: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: tellers}},
	}
}

func (f *fleet) start(i int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s := &server{cmd: exec.Command(self, "serve")}
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), f.env...), os.Stderr
	if s.input, err = s.cmd.StdinPipe(); err != nil {
		return err
	}
	output, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return err
	}
	if _, err := fmt.Fscanln(output, &s.addr); err != nil {
		return fmt.Errorf("a server did not start: %w", errors.Join(s.input.Close(), s.cmd.Wait()))
	}
	f.servers[i].Store(s)
	return nil
}

// crash gives a server no chance to finish anything, and starts another.
func (f *fleet) crash(i int) error {
	s := f.servers[i].Load()
	if err := s.cmd.Process.Kill(); err != nil {
		return err
	}
	_ = s.cmd.Wait() // which reports the kill
	return f.start(i)
}

func (f *fleet) stop() {
	f.client.CloseIdleConnections()
	for i := range f.servers {
		if s := f.servers[i].Load(); s != nil {
			_ = s.input.Close()
			_ = s.cmd.Wait() // it prints its own errors
		}
	}
}

// call asks any server until one answers. That is safe because each attempt has the same ID.
func (f *fleet) call(ctx context.Context, account, verb, id string, req any) (a Account, err error) {
	body, err := json.Marshal(req)
	if err != nil {
		return a, err
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		url := "http://" + f.servers[rand.IntN(len(f.servers))].Load().addr + "/" + account + "/" + verb
		status, answer := f.post(ctx, url, id, body)
		switch status {
		case http.StatusOK:
			return a, json.Unmarshal(answer, &a)
		case 0, http.StatusServiceUnavailable:
			f.repeats.Add(1)
		default:
			return a, fmt.Errorf("%s of %s: %s", verb, account, answer)
		}
	}
	return a, ctx.Err()
}

// post gives a status of zero if no whole answer came.
func (f *fleet) post(ctx context.Context, url, id string, body []byte) (status int, answer []byte) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil
	}
	req.Header.Set("Idempotency-Key", id)
	resp, err := f.client.Do(req)
	if err != nil {
		return 0, nil
	}
	defer resp.Body.Close()
	if answer, err = io.ReadAll(resp.Body); err != nil {
		return 0, nil
	}
	return resp.StatusCode, answer
}
