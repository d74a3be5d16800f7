// Package faults has the tests that run nodes as OS processes, each in a network namespace
// of its own, against a three-member etcd. They need Linux, root, etcd, ip and nft.
package faults
