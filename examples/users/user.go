package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

const maxNotes = 1000 // for each user

var (
	addNote   = svr.NewMethod[string, int]("user.add")
	listNotes = svr.NewMethod[struct{}, []string]("user.list")

	errTooMany = errors.New("the user has too many notes")
)

// A user is the state of one user's server. Only one runs for each user, so neither
// the notes nor their file need a lock.
type user struct {
	file  string
	notes []string
}

func userServer(dir, name string, idle time.Duration) svr.Def[*user] {
	return svr.Def[*user]{
		Init: func(*proc.Proc) (*user, error) {
			// In hexadecimal, no name is a path, a device or another's in a different case.
			u := &user{file: filepath.Join(dir, hex.EncodeToString([]byte(name))+".json"), notes: []string{}}
			return u, u.load()
		},
		Routes: []svr.Route[*user]{svr.Handle(addNote, (*user).add), svr.Handle(listNotes, (*user).list)},
		Idle:   idle,
	}
}

func (u *user) load() error {
	data, err := os.ReadFile(u.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(data, &u.notes)
}

// add answers once the note is in the file, so that a crash of the server loses none.
func (u *user) add(_ context.Context, text string) (int, error) {
	if len(u.notes) >= maxNotes {
		return 0, errTooMany
	}
	notes := append(u.notes, text) //nolint:gocritic // it is kept only if it is saved
	data, err := json.Marshal(notes)
	if err == nil {
		err = writeSynced(u.file+".new", data)
	}
	if err == nil {
		err = os.Rename(u.file+".new", u.file)
	}
	if err != nil {
		return 0, err
	}
	u.notes = notes
	return len(notes), nil
}

// writeSynced comes before a rename, which a power cut could otherwise leave with an empty file.
func writeSynced(name string, data []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

// list shares the notes: later ones are appended beyond what the caller sees.
func (u *user) list(context.Context, struct{}) ([]string, error) { return slices.Clip(u.notes), nil }
