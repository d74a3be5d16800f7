package simnet

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// The ports that are picked for clients and for port 0.
const (
	firstPort = 32768
	portCount = 28000
)

// An endpoint is a TCP address or, if ip is not valid, a Unix socket's path.
type endpoint struct {
	ip   netip.Addr
	port uint16
	path string
}

func (e endpoint) unix() bool { return !e.ip.IsValid() }

func (e endpoint) addr() net.Addr {
	if e.unix() {
		return &net.UnixAddr{Net: "unix", Name: e.path}
	}
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(e.ip, e.port))
}

// key names e in partitions and events. Every wildcard of a port has the same.
func (e endpoint) key() string {
	if e.ip.IsUnspecified() {
		return ":" + strconv.Itoa(int(e.port))
	}
	return e.addr().String()
}

func loopback(v6 bool) netip.Addr {
	if v6 {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// resolve parses addr. Each host name gets an IPv4 address of its own, from the
// range that RFC 2544 keeps for tests. The lock is held.
func (n *Network) resolve(network, addr string) (endpoint, error) {
	if network == "unix" {
		if addr == "" {
			return endpoint{}, &net.AddrError{Err: "missing address"}
		}
		return endpoint{path: addr}, nil
	}
	host, service, err := net.SplitHostPort(addr)
	if err != nil {
		return endpoint{}, err
	}
	port, err := strconv.ParseUint("0"+service, 10, 16) // none means 0
	if err != nil {
		return endpoint{}, &net.AddrError{Err: "invalid port", Addr: service}
	}
	ip, err := netip.ParseAddr(host)
	switch host = strings.ToLower(host); {
	case host == "" || ip.IsUnspecified():
		if ip = netip.IPv6Unspecified(); network == "tcp4" {
			ip = netip.IPv4Unspecified()
		}
	case err == nil:
		ip = ip.Unmap()
	case host == "localhost":
		ip = loopback(network == "tcp6")
	default:
		if ip = n.hosts[host]; !ip.IsValid() {
			i := len(n.hosts) + 1
			ip = netip.AddrFrom4([4]byte{198, 18 + byte(i>>16), byte(i >> 8), byte(i)})
			n.hosts[host] = ip
		}
	}
	if network == "tcp4" && !ip.Is4() || network == "tcp6" && !ip.Is6() {
		return endpoint{}, &net.AddrError{Err: "no suitable address found", Addr: host}
	}
	return endpoint{ip: ip, port: uint16(port)}, nil
}

// freePort returns a port that no listener has, or 0. The lock is held.
func (n *Network) freePort() uint16 {
next:
	for range portCount {
		port := uint16(firstPort + n.ports%portCount)
		n.ports++
		for _, l := range n.listeners {
			if l.at.port == port {
				continue next
			}
		}
		return port
	}
	return 0
}
