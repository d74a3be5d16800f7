package otptest

const (
	ab  = "link; spawn a; spawn b; "
	abc = ab + "spawn c; "
)

var linkScenarios = []scenario{
	{"link/crash_stops_peer", ab + "link a b; exit b boom"},
	{"link/both_ways", ab + "link a b; exit a boom"},
	{"link/normal_spares_peer", ab + "link a b; exit b normal; read a"},
	{"link/shutdown_stops_peer", ab + "link a b; exit b shutdown"},
	{"link/panic_stops_peer", ab + "link a b; exit b panic"},
	{"link/kill_spreads_as_killed", ab + "link a b; kill b"},
	{"link/chain", abc + "link a b; link b c; exit a boom"},
	{"link/cycle", abc + "link a b; link b c; link c a; exit a wrapped"},
	{"link/twice_is_once", ab + "trap a on; link a b; link b a; link a b; exit b boom; read a"},
	{"link/to_self", ab + "link a a; monitor a a m; monitor b a m; exit a boom; read b"},
	{"link/unlink_from_other_end", ab + "link a b; unlink b a; exit a boom"},
	{"link/unlink_keeps_queued_exit", ab + "trap a on; link a b; exit b boom; unlink a b; read a"},
	{"link/to_dead", ab + "exit b normal; strict; link a b"},
	{"link/spawn_link", ab + "spawn_link a p; spawn_link p q; exit q boom"},
	{"link/trap_normal", ab + "trap a on; link a b; exit b normal; read a"},
	{"link/trap_killed", ab + "trap a on; link a b; kill b; read a"},
	{"link/trap_ends_chain", abc + "link a b; link b c; trap b on; exit a boom; read b"},
	{"link/trap_off_again", ab + "trap a on; link a b; trap a off; exit b boom"},
	{"link/kill_is_not_trapped", ab + "trap a on; link a b; kill a"},
	{"link/stop_spreads", ab + "link a b; stop a boom"},
	{"link/monitor_is_one_way", ab + "monitor a b m; exit a boom; read b"},
	{"link/monitors_add_up", ab + "monitor a b m1; monitor a b m2; exit b normal; read a"},
	{"link/monitor_of_dead", ab + "exit b boom; monitor a b m; read a"},
	{"link/demonitor", ab + "monitor a b m1; monitor a b m2; demonitor a m1; kill b; read a"},
	{"link/demonitor_flushes", ab + "monitor a b m; exit b boom; demonitor a m; read a"},
	{"link/spawn_monitor_has_true_reason", ab + "spawn_monitor a p m normal; spawn_monitor a q n panic; read a"},
	{"link/mail_before_down", ab + "trap a on; link a b; monitor a b m; send b a hi; last_words b a bye boom; read a"},
}

const (
	three   = " a:permanent b:permanent c:permanent; start t; "
	mixed   = " a:permanent b:transient c:temporary d:permanent; start t; "
	oneOne  = "sup; tree t one_for_one 9"
	oneAll  = "sup; tree t one_for_all 9"
	restOne = "sup; tree t rest_for_one 9"
	inner   = "sup; tree t2 one_for_one 1 x:permanent y:permanent; "
)

var supScenarios = []scenario{
	{"sup/start_in_order_stop_in_reverse", oneOne + mixed + "shutdown t"},
	{"sup/one_for_one", oneOne + three + "exit b boom; shutdown t"},
	{"sup/one_for_all", oneAll + three + "exit b boom; shutdown t"},
	{"sup/rest_for_one", restOne + three + "exit b boom; exit c boom; exit a boom; shutdown t"},
	{"sup/permanent", oneOne + mixed + "exit a normal; exit a shutdown; exit a wrapped; exit a panic; kill a"},
	{"sup/transient_crashes", oneOne + mixed + "exit b boom; exit b panic; kill b"},
	{"sup/transient_normal", oneAll + mixed + "exit b normal"},
	{"sup/transient_shutdown", oneAll + mixed + "exit b shutdown"},
	{"sup/transient_wrapped_shutdown", restOne + mixed + "exit b wrapped"},
	{"sup/temporary_spares_siblings", oneAll + mixed + "exit c boom"},
	{"sup/temporary_sibling_is_dropped", oneAll + mixed + "exit a boom; exit a boom"},
	{"sup/finished_transient_rejoins", oneAll + mixed + "exit b normal; exit a boom"},
	{"sup/restart_finished_transient", oneOne + mixed + "exit b normal; restart t b; shutdown t"},
	{"sup/limit", "sup; tree t one_for_one 2" + three + "exit a boom; exit b boom; exit c boom"},
	{"sup/no_restarts", "sup; tree t one_for_one 0" + mixed + "exit c boom; exit b normal; exit a normal"},
	{"sup/group_restart_counts_once", "sup; tree t one_for_all 2" + three + "kill a; kill b; kill c"},
	{"sup/limit_forgets", "sup; tree t one_for_one 1:1" + three + "exit a boom; wait 2001; exit a boom"},
	{"sup/failed_start_unwinds", "sup; fail c 1; tree t one_for_one 9" + three + "start t"},
	{"sup/failed_restart_is_retried", oneOne + three + "fail b 2; exit b boom"},
	{"sup/failed_restarts_count", "sup; tree t one_for_one 2" + three + "fail b 5; exit b boom"},
	{"sup/failed_restart_one_for_all", oneAll + three + "fail b 1; exit c boom"},
	{"sup/failed_restart_rest_for_one", restOne + three + "fail b 1; exit a boom"},
	{"sup/stubborn_is_killed", oneAll + " a:permanent b:permanent:stubborn c:permanent; start t; exit c boom; shutdown t"},
	{"sup/killed_tree_takes_children", oneOne + mixed + "strict; kill t"},
	{"sup/nested_order", inner + "tree t one_for_all 9 a:permanent t2:permanent b:permanent; start t; exit a boom; shutdown t"},
	{"sup/nested_escalates", inner + "tree t rest_for_one 1 a:permanent t2:permanent b:permanent; start t; kill x; kill x; kill y; kill y"},
	{"sup/nested_failed_start", inner + "fail y 1; tree t one_for_one 9 a:permanent t2:permanent; start t"},
	{"sup/dynamic_stops_first", oneOne + three + "add t x:permanent; add t y:temporary; shutdown t"},
	{"sup/dynamic_joins_strategy", restOne + three + "add t x:transient; add t y:permanent; exit c boom; exit x boom"},
	{"sup/dynamic_duplicate", oneOne + three + "add t a:permanent"},
	{"sup/dynamic_failed_start", oneAll + three + "fail x 1; add t x:permanent; add t x:permanent"},
	{"sup/dynamic_lost_with_tree", inner + "tree t one_for_one 9 t2:permanent; start t; add t2 z:permanent; kill x; kill x"},
	{"sup/dynamic_removed", oneAll + three + "add t x:permanent; remove t x; remove t x; exit a boom; add t x:permanent"},
	{"sup/stopped_child_rejoins", oneAll + three + "terminate t b; terminate t b; exit a boom"},
	{"sup/stop_and_restart_child", oneOne + mixed + "restart t a; terminate t a; restart t a; terminate t c; restart t c; shutdown t"},
}

var fsmScenarios = []scenario{
	{"fsm/enter", "fsm; on * x goto:s1; on * y goto:s1; start; cast x; info y; stop shutdown"},
	{"fsm/postponed_in_first_order", "fsm; on s0 x postpone; on s0 y postpone; on s0 z goto:s1; start; cast x; info y; cast z"},
	{"fsm/postponed_needs_change", "fsm; on s0 x postpone; on s0 y goto:s0; start; cast x; cast y"},
	{"fsm/postponed_again", "fsm; on s0 x postpone; on s0 y postpone goto:s1; on s1 x postpone; on s1 y goto:s2; start; cast x; cast y"},
	{"fsm/postponed_call", "fsm; on s0 q postpone; on s0 x goto:s1; start; call q; cast x"},
	{"fsm/postponed_call_fails_at_exit", "fsm; on * q postpone; on * x exit:boom; start; call q; cast x"},
	{"fsm/postponed_timeout", "fsm; on * init state:5; on s0 state postpone; on * x goto:s1; start; wait 9; cast x"},
	{"fsm/inserted_postponed_mailbox", "fsm; on s0 x postpone; on s0 y send:m goto:s1 insert:i insert:j; start; cast x; cast y"},
	{"fsm/inserted_depth_first", "fsm; on * x insert:i insert:j; on * i insert:k; start; cast x"},
	{"fsm/inserted_by_init", "fsm; on * init send:m insert:i; start"},
	{"fsm/state_timeout_outlives_events", "fsm; on * init state:10; start; wait 6; cast x; wait 6"},
	{"fsm/state_timeout_ends_with_state", "fsm; on * init state:10; on * x goto:s1; start; cast x; wait 20"},
	{"fsm/state_timeout_for_next_state", "fsm; on * x state:10 goto:s1; start; cast x; wait 20"},
	{"fsm/enter_replaces_timeout", "fsm; on * x state:10 goto:s1; on s1 enter state:30; start; cast x; wait 20; wait 20"},
	{"fsm/event_timeout", "fsm; on * init event:10; on * event event:10; start; wait 15; cast x; wait 20"},
	{"fsm/event_timeout_ended_by_inserted", "fsm; on * x event:10 insert:i; start; cast x; wait 20"},
	{"fsm/event_timeout_ended_by_timeout", "fsm; on * init event:20 n:10; start; wait 30"},
	{"fsm/event_timeout_outlives_enter", "fsm; on * x event:10 goto:s1; start; cast x; wait 20"},
	{"fsm/named_timeout_outlives_state", "fsm; on * init n:10; on * x goto:s1; start; cast x; wait 20"},
	{"fsm/timeouts_replaced_and_cancelled", "fsm; on * init n:10 k:11 state:12; on * x n:30 k:off state:off; start; cast x; wait 20; wait 20"},
	{"fsm/timeouts_by_deadline", "fsm; on * init n:30 state:20 event:10; start; wait 40"},
	{"fsm/zero_timeout_before_mailbox", "fsm; on * x send:m state:0 insert:i; start; cast x"},
	{"fsm/zero_timeouts_in_order_set", "fsm; on * x event:0 n:0 state:0; on * y state:0 event:0 n:0; start; cast x; cast y"},
	{"fsm/zero_timeout_cancelled", "fsm; on * x state:0 n:0 insert:i; on * i goto:s1; start; cast x"},
	{"fsm/answer_then_exit", "fsm; on * q exit:normal; start; call q"},
	{"fsm/panic", "fsm; on * x goto:s1; on * y exit:panic; start; cast x; cast y"},
}

// differences are deliberate. The traces agree until the last step, where each
// side's events are pinned.
var differences = []struct {
	name      string
	script    script
	otp, ours string
}{
	{"stop_is_not_trapped", ab + "stop b boom; trap a on; stop a boom", "", "a died boom"},
	{"stop_with_nil", ab + "stop b shutdown; stop a normal", "", "a died shutdown"},
	{"link_to_dead", ab + "trap a on; exit b boom; strict; link a b", "", "a link noproc"},
	{
		"cleanup_after_kill", oneOne + " a:temporary; start t; strict; kill a",
		"t has", "* stop a killed; t has",
	},
	{
		"restart_limit_reason", "sup; tree t one_for_one 0 a:permanent; start t; strict; exit a boom",
		"* stop a boom; t died shutdown", "* stop a boom; t died restart_limit",
	},
	{
		"transient_tree_gives_up", "sup; tree t2 one_for_one 0 x:permanent; tree t one_for_one 9 t2:transient; start t; kill x",
		"t has", "* start x; t has t2; t2 has x",
	},
	{
		"killed_tree", oneOne + " a:permanent:deaf; start t; kill t; exit a boom",
		"* stop a boom", "",
	},
	{
		"tree_does_not_trap", oneOne + " a:permanent; start t; stranger t",
		"t has a", "* stop a shutdown; t died boom",
	},
	{
		"stop_interrupts_init", oneOne + " a:permanent; start t; interrupt t a",
		"* start a; * stop a shutdown; t died shutdown", "t died shutdown",
	},
	{
		"stopped_dynamic_child", oneOne + "; start t; add t x:permanent; terminate t x; restart t x",
		"* start x; answer ok; t has x", "answer error; t has",
	},
	{
		"finished_dynamic_child", oneAll + " a:permanent; start t; add t x:transient; exit x normal; kill a",
		"* start a; * start x; t has a x", "* start a; t has a",
	},
}
