// Package lab has the tests of durable servers that need a cluster, a database or OS processes.
// It lives in the bank's module, as the benchmark does, because that has all of those already and
// each further module with them adds a minute to the linter's run.
package lab
