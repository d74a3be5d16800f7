package cluster

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/goxtc/goxtc/node"
)

// Every key begins with rootOf the cluster, and has the lease of the node that wrote it.
// The code passes keys around without that root.
//
//	w/member/ID             {"name":NAME,"addr":HOST:PORT}
//	w/name/NAME             a claim
//	w/standby/NAME/ID       an offer to run a singleton
//	w/host/KIND/ID          an offer to start entities
//	w/group/NAME/ID         an offer to pass on a group's mail
//	entity/KIND/KEY         a claim
//
// A claim's value is ID.N, where N tells a node's claims apart. An offer's is ID.SERIAL,
// the process to ask. Every node watches w/, which entities would swamp.
const (
	watched     = "w/"
	memberKeys  = watched + "member/"
	nameKeys    = watched + "name/"
	standbyKeys = watched + "standby/"
	hostKeys    = watched + "host/"
	groupKeys   = watched + "group/"
	entityKeys  = "entity/"
)

func rootOf(cluster string) string { return "/goxtc/1/" + cluster + "/" }

// preamble is the first frame of a link. It names the node that is wanted, since an
// address outlives an incarnation.
func preamble(cluster string, to node.ID) string {
	return "goxtc-cluster/1 " + to.String() + " " + cluster
}

type memberRecord struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
}

func (m Member) record() string {
	data, _ := json.Marshal(memberRecord{m.Name, m.Addr}) // strings cannot fail
	return string(data)
}

func parseMember(id string, value []byte) (Member, bool) {
	var r memberRecord
	n, ok := parseID(id)
	if !ok || json.Unmarshal(value, &r) != nil || hostOf(r.Addr) == "" {
		return Member{}, false
	}
	return Member{ID: n, Name: r.Name, Addr: r.Addr}, true
}

func parseID(s string) (node.ID, bool) {
	n, err := strconv.ParseUint(s, 16, 64)
	return node.ID(n), err == nil && n != 0 && node.ID(n).String() == s
}

// parseRef is the reverse of [node.Ref.String]. It gives zero for anything else.
func parseRef(s string) node.Ref {
	before, after, _ := strings.Cut(s, ".")
	id, ok := parseID(before)
	serial, err := strconv.ParseUint(after, 10, 64)
	if !ok || err != nil || strconv.FormatUint(serial, 10) != after {
		return node.Ref{}
	}
	return node.Ref{Node: id, Serial: serial}
}

// parseOffer splits an offer's key into its topic and its node.
func parseOffer(key string) (topic string, id node.ID, ok bool) {
	i := strings.LastIndexByte(key, '/')
	id, ok = parseID(key[i+1:])
	return key[:max(i, 0)], id, ok && i >= 0
}
