// Package text has the forms that the messages of several packages share.
package text

import (
	"strconv"
	"strings"
)

// maxListed bounds a list in a message.
const maxListed = 20

// List joins the labels of the first few items, and says how many it leaves out.
func List[T any](items []T, sep string, label func(T) string) string {
	var shown []string
	for _, item := range items[:min(len(items), maxListed)] {
		shown = append(shown, label(item))
	}
	if more := len(items) - len(shown); more > 0 {
		shown = append(shown, "and "+strconv.Itoa(more)+" more")
	}
	return strings.Join(shown, sep)
}

// Enum returns the name of v, whose type's constants count from zero, or else a conversion to that type.
func Enum[T ~int](typeName string, v T, names ...string) string {
	if v < 0 || int(v) >= len(names) {
		return typeName + "(" + strconv.Itoa(int(v)) + ")"
	}
	return names[v]
}
