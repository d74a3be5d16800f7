package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

func TestGoldenFormat(t *testing.T) {
	m := Member{ID: 0x1a2b3c4d5e6f7081, Name: "web-1", Addr: "10.0.0.5:7400"}
	root, id, ref := rootOf("shop"), m.ID.String(), node.Ref{Node: m.ID, Serial: 12}.String()
	got := strings.Join([]string{
		root + memberKeys + id + " " + m.record(),
		root + nameKeys + "billing " + ref,
		root + standbyKeys + "billing/" + id + " " + node.Ref{Node: m.ID}.String(),
		root + hostKeys + "cart/" + id + " " + ref,
		root + groupKeys + "prices/" + id + " " + ref,
		root + entityKey("cart", "alice") + " " + ref,
		preamble("shop", m.ID),
		localName(m.ID, nameKeys+"billing"),
		activate.Name() + " " + listMembers.Name(),
	}, "\n")
	want, err := os.ReadFile("testdata/format1.txt")
	if err != nil || got != strings.TrimSpace(strings.ReplaceAll(string(want), "\r", "")) {
		t.Fatalf("%v\n%s", err, got)
	}
}

// What is accepted reads back as it was written.
func FuzzParse(f *testing.F) {
	f.Add("1a2b3c4d5e6f7081", `{"name":"a","addr":"h:1"}`)
	f.Add("w/group/a/b/1a2b3c4d5e6f7081", "1a2b3c4d5e6f7081.12")
	f.Add("", "1a2b3c4d5e6f7081.012")
	f.Fuzz(func(t *testing.T, key, value string) {
		if ref := parseRef(value); ref != (node.Ref{}) && ref.String() != value {
			t.Errorf("%q is read as %v", value, ref)
		}
		if topic, id, ok := parseOffer(key); ok && fmt.Sprint(topic, "/", id) != key {
			t.Errorf("%q is read as %q and %v", key, topic, id)
		}
		if m, ok := parseMember(key, []byte(value)); ok {
			if again, _ := parseMember(m.ID.String(), []byte(m.record())); again != m {
				t.Errorf("%+v comes back as %+v", m, again)
			}
		}
	})
}

// These checks touch no socket.
func TestOnlyLoopbackWithoutTLS(t *testing.T) {
	bound := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7}
	for _, c := range []struct{ endpoint, listen, advertise, want string }{
		{"127.0.0.1:1", "", "", "127.0.0.1:7"},
		{"http://localhost:1/", "[::1]:0", "", "[::1]:7"},
		{"[::1]:1", "", "localhost:9", "localhost:9"},
		{"[::1]:1", "", "::1", "[::1]:7"},
		{"192.0.2.1:1", "", "", ""},
		{"localhost.test:1", "", "", ""},
		{"127.0.0.1:1", ":0", "", ""},
		{"127.0.0.1:1", "0.0.0.0:0", "127.0.0.1", ""},
		{"127.0.0.1:1", "", "192.0.2.1", ""},
	} {
		cfg := Config{Cluster: "c", Endpoints: []string{c.endpoint}, Listen: c.listen, Advertise: c.advertise}
		got, err := "", cfg.complete()
		if err == nil {
			got, err = cfg.advertised(bound)
		}
		if got != c.want || errors.Is(err, xtc.ErrInvalid) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
