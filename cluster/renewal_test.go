package cluster

import (
	"testing"
	"time"
)

func TestOverdueRenewalsComeFaster(t *testing.T) {
	for age, want := range map[time.Duration]time.Duration{time.Hour: time.Hour, 2 * time.Hour: time.Hour / 2} {
		inc := &incarnation{c: new(Cluster), ttl: renewals * time.Hour, renewed: time.Now().Add(-age)}
		if got := inc.interval(); got != want {
			t.Errorf("%v after a renewal: got %v, want %v", age, got, want)
		}
	}
}
