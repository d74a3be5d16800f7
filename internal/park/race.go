//go:build race

package park

const canPark = false
