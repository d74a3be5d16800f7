// Package backoff computes pauses that double. It keeps no state and reads no clock, so that
// each caller can wait in its own way, and a simulation can supply the random numbers.
package backoff

import "time"

// Next returns the pause after last: twice as long, but from least to most. If last is
// zero, that is least.
func Next(last, least, most time.Duration) time.Duration {
	if last > most/2 { // which also keeps the product from overflowing
		return most
	}
	return min(max(2*last, least), most)
}

// After returns least, doubled for each of so many tries, and no more than most.
func After(tries int, least, most time.Duration) time.Duration {
	if least > most>>tries {
		return most
	}
	return least << tries
}

// Jitter returns a pause from half of d up to d, so that callers who failed together do not
// try again together.
func Jitter(d time.Duration, random uint64) time.Duration {
	return d - time.Duration(random%uint64(d/2+1))
}
