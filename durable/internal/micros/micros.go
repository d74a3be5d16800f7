// Package micros is how the SQL stores keep a time: as microseconds after 1970, with 0 for the zero Time.
package micros

import "time"

// Of returns the number for t.
func Of(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// Time undoes Of.
func Time(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMicro(n)
}
