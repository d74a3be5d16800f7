package stall

// Armed reports whether w's timer is set.
func (w *Watchdog) Armed() bool {
	w.timerMu.Lock()
	defer w.timerMu.Unlock()
	return w.timer != nil
}
