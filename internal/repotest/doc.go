// Package repotest tests the repository itself: its layers, what its core
// links, and that its manual agrees with its code.
package repotest
