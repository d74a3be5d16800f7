//go:build unix && !linux

package batch

// Only Linux has fences that can signal a failure.
func fenceOutcome(int) error { return nil }
