//go:build race

package poll

const race = true
