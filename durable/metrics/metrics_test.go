package metrics_test

import (
	"context"
	"errors"
	"log"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/durable/metrics"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

func Example() {
	system, err := durable.New(durable.Config{Store: memory.New()})
	if err != nil {
		log.Fatal(err)
	}
	prometheus.NewRegistry().MustRegister(metrics.NewCollector(system))
}

func TestMetricsFollowAFailingMessage(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		fail, store := svr.NewMethod[int, int]("fail"), memory.New()
		s, err := durable.New(durable.Config{Store: store, Defs: []durable.AnyDef{
			durable.Def[int]{Kind: "k", Attempts: 8, Routes: []svr.Route[*int]{
				svr.Handle(fail, func(*int, context.Context, int) (int, error) { return 0, errors.New("no") }),
			}},
		}})
		looptest.OK(t, err)
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(metrics.NewCollector(s))
		expect := func(want map[string]float64) {
			t.Helper()
			families, err := registry.Gather()
			looptest.OK(t, err)
			got := map[string]float64{}
			for _, f := range families {
				m := f.GetMetric()[0]
				got[f.GetName()] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
			for name, v := range want {
				if g, ok := got["xtc_durable_"+name]; !ok || g != v {
					t.Errorf("%s is %v, want %v", name, g, v)
				}
			}
		}
		looptest.Start(t, p, s)
		looptest.OK(t, fail.Cast(p, s.Addr(durable.ID{Kind: "k"}), 0))
		time.Sleep(10 * time.Second)
		expect(map[string]float64{"backlog_messages": 1, "oldest_message_age_seconds": 10, "parked_total": 0, "servers": 2})
		time.Sleep(10*time.Second + time.Millisecond)
		store.SetFaults(memory.Faults{Refuse: 1})
		time.Sleep(time.Second)
		expect(map[string]float64{
			"backlog_messages": 0, "oldest_message_age_seconds": 0, "parked_total": 1, "store_errors_total": 1,
			"commits_total": 9, "commit_turns": 9, "commit_duration_seconds": 9, "fenced_total": 0, "resent_total": 0,
		})
	})
}
