package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

func TestGoldenFormat(t *testing.T) {
	const id = node.ID(0x1a2b3c4d5e6f7081)
	root, ref := rootOf("shop"), node.Ref{Node: id, Serial: 12}
	var shards placement.Set
	for _, i := range []int{0, 9, 1023} {
		shards.Add(i)
	}
	got := strings.Join([]string{
		root + memberKeys + id.String() + " " + memberRecord{"web-1", "10.0.0.5:7400", [2]int{oldestVersion, newestVersion}, 1}.String(),
		root + nameKeys + "billing " + ref.String(),
		root + shardsKey("cart", ref) + " " + formatShards(shards),
		root + offerKey(standbyKeys+"billing", id) + " standby",
		root + offerKey(hostKeys+"cart", id) + " " + hostOffer{}.String(),
		root + offerKey(hostKeys+"room", id) + " " + hostOffer{true, true}.String(),
		root + offerKey(groupKeys+"prices", id) + " 12",
		preamble("shop", id),
		fmt.Sprint("shards of alice, bob: ", placement.ShardOf("alice"), placement.ShardOf("bob")),
		fmt.Sprint("their hosts among 1, 2, 3: ", preferredHost([]node.ID{1, 2, 3}, placement.ShardOf("alice")), preferredHost([]node.ID{1, 2, 3}, placement.ShardOf("bob"))),
		fmt.Sprintln(reachMethod.Name(), changesMethod.Name(), loadMethod.Name(), takeMethod.Name()),
	}, "\n")
	got = strings.TrimSpace(got)
	want, err := os.ReadFile("testdata/format2.txt")
	if err != nil || got != strings.TrimSpace(strings.ReplaceAll(string(want), "\r", "")) {
		t.Fatalf("%v\n%s", err, got)
	}
}

// What is accepted reads back as it was written.
func FuzzParse(f *testing.F) {
	f.Add("1a2b3c4d5e6f7081", `{"name":"a","addr":"h:1"}`)
	f.Add("2/group/a/b/1a2b3c4d5e6f7081", "1a2b3c4d5e6f7081.12")
	f.Add("2/shards/k/1a2b3c4d5e6f7081.1", formatShards(placement.Set{5}))
	f.Add("", "1a2b3c4d5e6f7081.012")
	f.Fuzz(func(t *testing.T, key, value string) {
		if ref := parseRef(value); ref != (node.Ref{}) && ref.String() != value {
			t.Errorf("%q is read as %v", value, ref)
		}
		if topic, id, ok := parseOffer(key); ok && fmt.Sprint(topic, "/", id) != key {
			t.Errorf("%q is read as %q and %v", key, topic, id)
		}
		if r, ok := parseMember(value); ok {
			if again, _ := parseMember(r.String()); again != r {
				t.Errorf("%+v comes back as %+v", r, again)
			}
		}
		if s := parseShards(value); s != (placement.Set{}) && formatShards(s) != value {
			t.Errorf("%q is read as %v", value, s)
		}
		var v view // and no key upsets a view
		v.reset()
		v.apply(store.KV{Key: key, Value: value, Created: 1, Modified: 1})
		if v.apply(store.KV{Key: key, Modified: 2}); len(v.keys)+len(v.names)+len(v.members)+len(v.offers)+len(v.kinds) != 0 {
			t.Errorf("%q leaves %+v", key, v)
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
