package cluster

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
)

// Every key begins with rootOf the cluster, and has the lease of the node that wrote it. Every
// node watches them all. The code passes keys around without that root.
//
//	member/ID             {"name":NAME,"addr":HOST:PORT,"versions":[OLDEST,NEWEST],"service":SERIAL}
//	name/NAME             ID.N, a claim on a name
//	2/shards/KIND/ID.N    a claim on shards: a bit for each, least significant first, in base64
//	2/standby/NAME/ID     an offer to run a singleton
//	2/host/KIND/ID        an offer to run entities: "open" or "full", and " rebalance" if it does
//	2/group/NAME/ID       an offer to pass on a group's mail: the serial of the process that does
//
// N tells a node's claims apart. The root and the first two are the same in every version, so
// that a role in etcd stays valid, versions see each other, and a name has one claim among them
// all. A member with no versions is of version 1.
const (
	memberKeys  = "member/"
	nameKeys    = "name/"
	shardKeys   = "2/shards/"
	standbyKeys = "2/standby/"
	hostKeys    = "2/host/"
	groupKeys   = "2/group/"
)

// The versions of the keys, and of what nodes ask each other, that this release speaks.
const (
	oldestVersion = 2
	newestVersion = 2
)

func rootOf(cluster string) string { return "/goxtc/1/" + cluster + "/w/" }

// preamble is the first frame of a link. It names the node that is wanted, since an
// address outlives an incarnation.
func preamble(cluster string, to node.ID) string {
	return "goxtc-cluster/2 " + to.String() + " " + cluster
}

type memberRecord struct {
	Name     string `json:"name"`
	Addr     string `json:"addr"`
	Versions [2]int `json:"versions"`
	Service  uint64 `json:"service"`
}

func (r memberRecord) String() string {
	data, _ := json.Marshal(r) // strings and numbers cannot fail
	return string(data)
}

func (r memberRecord) member(id node.ID) Member { return Member{ID: id, Name: r.Name, Addr: r.Addr} }

func (r memberRecord) compatible() bool {
	return max(r.Versions[0], oldestVersion) <= min(r.Versions[1], newestVersion)
}

func parseMember(value string) (memberRecord, bool) {
	r := memberRecord{Versions: [2]int{1, 1}}
	err := json.Unmarshal([]byte(value), &r)
	return r, err == nil && hostOf(r.Addr) != ""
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

func offerKey(topic string, id node.ID) string { return topic + "/" + id.String() }

// parseOffer splits an offer's key into its topic and its node.
func parseOffer(key string) (topic string, id node.ID, ok bool) {
	i := strings.LastIndexByte(key, '/')
	id, ok = parseID(key[i+1:])
	return key[:max(i, 0)], id, ok && i >= 0
}

// A hostOffer is the value of a host's key.
type hostOffer struct{ full, rebalances bool }

func (o hostOffer) String() string {
	s := "open"
	if o.full {
		s = "full"
	}
	if o.rebalances {
		s += " rebalance"
	}
	return s
}

func parseHostOffer(s string) hostOffer {
	return hostOffer{strings.HasPrefix(s, "full"), strings.HasSuffix(s, " rebalance")}
}

func shardsKey(kind string, claim node.Ref) string { return shardKeys + kind + "/" + claim.String() }

func formatShards(s placement.Set) string {
	data, _ := binary.Append(nil, binary.LittleEndian, s) // an array of numbers cannot fail
	return base64.StdEncoding.EncodeToString(data)
}

// parseShards gives no shards for anything that formatShards does not write.
func parseShards(value string) (s placement.Set) {
	data, _ := base64.StdEncoding.DecodeString(value)
	if _, err := binary.Decode(data, binary.LittleEndian, &s); err != nil || formatShards(s) != value {
		return placement.Set{}
	}
	return s
}
