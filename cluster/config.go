package cluster

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/node"
)

const (
	defaultLease = 10 * time.Second
	maxLease     = time.Hour
	maxLabel     = 255 // a cluster's name, a node's, or a kind
	maxName      = 512 // a name, a group or an entity's key
)

// Config describes a node. Cluster and Endpoints are required.
type Config struct {
	_ struct{}

	// Cluster is the name that the nodes share: 1 to 255 bytes, with no slash. One etcd
	// can serve many clusters.
	Cluster string

	// Name is for people to read, has at most 255 bytes, and need not be unique.
	Name string

	// Endpoints are etcd's client addresses, each host:port or a URL. List every member.
	Endpoints []string

	// EtcdTLS secures the connections to etcd. If nil, Endpoints must be on loopback.
	EtcdTLS *tls.Config

	// EtcdUser and EtcdPassword log in to an etcd that has users. Set both or neither.
	EtcdUser, EtcdPassword string

	// Listen is the host:port on which peers are accepted. The default is a free port
	// on loopback.
	Listen string

	// Advertise is the host or host:port that peers dial. What it lacks is taken from
	// Listen.
	Advertise string

	// TLS secures the links, and is mutual. It needs RootCAs, and a certificate for both
	// ends of a connection that names the advertised host, or ServerName if that is set.
	// ClientCAs defaults to RootCAs. If TLS is nil, only loopback is allowed.
	TLS *tls.Config

	// Lease is how long a silent node stays a member, and a silent link stays up. It is a
	// whole number of seconds, at most an hour, and 10 s by default. etcd raises one that
	// is under one and a half of its election timeouts.
	Lease time.Duration

	// Encoding says how values and errors cross between nodes, which must agree on it.
	Encoding node.Encoding
}

func (c *Config) complete() (err error) {
	c.Lease, c.Listen = cmp.Or(c.Lease, defaultLease), cmp.Or(c.Listen, "127.0.0.1:0")
	if err := checkLabel("Cluster", c.Cluster); err != nil {
		return err
	}
	host, _, err := net.SplitHostPort(c.Listen)
	switch {
	case err != nil:
		return invalid("Listen: %v", err)
	case c.TLS == nil && !loopback(host):
		return invalid("Listen %q is not on loopback, and TLS is nil", c.Listen)
	case c.Lease < time.Second || c.Lease > maxLease || c.Lease%time.Second != 0:
		return invalid("Lease %v is not a whole number of seconds from 1s to %v", c.Lease, maxLease)
	case !utf8.ValidString(c.Name):
		return invalid("Name %q is not UTF-8", c.Name)
	case (c.EtcdUser == "") != (c.EtcdPassword == ""):
		return invalid("only one of EtcdUser and EtcdPassword is set")
	case len(c.Endpoints) == 0:
		return invalid("Endpoints is empty")
	}
	c.Endpoints = slices.Clone(c.Endpoints)
	for i, e := range c.Endpoints {
		c.Endpoints[i] = strings.TrimSuffix(e, "/") // etcd's client would take it for part of the port
		if err := checkEndpoint(c.Endpoints[i], c.EtcdTLS != nil); err != nil {
			return err
		}
	}
	if c.TLS != nil {
		c.TLS, err = mutual(c.TLS)
	}
	return err
}

func checkEndpoint(endpoint string, secure bool) error {
	scheme, addr, isURL := strings.Cut(endpoint, "://")
	if !isURL {
		scheme, addr = "", endpoint
	}
	host, port, err := net.SplitHostPort(addr)
	switch {
	case err != nil || !validHost(host) || !validPort(port) || scheme != "" && scheme != "http" && scheme != "https":
		return invalid("endpoint %q is not host:port, http://host:port or https://host:port", endpoint)
	case secure && scheme == "http": // etcd's client would drop TLS without a word
		return invalid("endpoint %q is http, and EtcdTLS is set", endpoint)
	case !secure && scheme == "https":
		return invalid("endpoint %q is https, and EtcdTLS is nil", endpoint)
	case !secure && !loopback(host):
		return invalid("endpoint %q is not on loopback, and EtcdTLS is nil", endpoint)
	}
	return nil
}

// advertised returns the address for peers to dial, given the one that was bound.
func (c *Config) advertised(bound net.Addr) (string, error) {
	_, boundPort, _ := net.SplitHostPort(bound.String())
	host, port, err := net.SplitHostPort(c.Advertise)
	if err != nil {
		host, port = strings.Trim(c.Advertise, "[]"), ""
	}
	host, port = cmp.Or(host, hostOf(c.Listen)), cmp.Or(port, boundPort)
	ip, _ := netip.ParseAddr(host)
	switch {
	case host == "" || ip.IsUnspecified():
		return "", invalid("Listen %q is every interface, so Advertise must name a host", c.Listen)
	case !validHost(host) || !validPort(port):
		return "", invalid("Advertise %q is not host or host:port", c.Advertise)
	case c.TLS == nil && !loopback(host):
		return "", invalid("Advertise %q is not on loopback, and TLS is nil", c.Advertise)
	case c.TLS != nil:
		if err := checkOwnCertificate(c.TLS, host); err != nil {
			return "", err
		}
	}
	return net.JoinHostPort(host, port), nil
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host != "" && len(host) <= maxLabel && !strings.ContainsAny(host, ":/,@ \t\r\n")
}

func validPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n != 0
}

func loopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// checkLabel checks a string that is followed by another in a key.
func checkLabel(what, s string) error {
	if s == "" || len(s) > maxLabel || strings.Contains(s, "/") {
		return invalid("%s %.40q must have 1 to %d bytes and no slash", what, s, maxLabel)
	}
	return nil
}

func checkName(what, s string) error {
	if s == "" || len(s) > maxName {
		return invalid("%s %.40q must have 1 to %d bytes", what, s, maxName)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return errs.Invalidf("cluster: "+format, args...)
}
