%% gen_statem. fsm_test.go describes the steps.
%%
%% Time is virtual. Each timeout is set an hour too late, and the timers that
%% gen_statem starts are traced. To pass time, those that it has not cancelled
%% are expired by hand, earliest first. Zero timeouts use no timer.
-module(otp_fsm).
-export([trace_timers/0, step/1, sync/1, report/0]).
-export([callback_mode/0, init/1, handle_event/4, terminate/3]).

-define(HOUR, 3600000).

trace_timers() ->
    1 = erlang:trace_pattern({erlang, start_timer, 4}, [{'_', [], [{return_trace}]}], [local]).

step([on, State, Event | Actions]) ->
    ets:insert(get(tab), {{rule, erlang:unique_integer([monotonic])}, State, Event, Actions});
step([start]) ->
    put(now, 0),
    {ok, Pid} = gen_statem:start_link(?MODULE, {get(tab), self()}, []),
    otp_run:watch(machine, Pid);
step([Op, Arg]) ->
    case otp_run:pid(machine) of
        undefined -> ok;
        Pid -> step(Op, Pid, Arg)
    end.

step(info, Pid, Word) -> Pid ! Word;
step(cast, Pid, Word) -> gen_statem:cast(Pid, Word);
step(call, Pid, Word) -> put({call, gen_statem:send_request(Pid, Word)}, Word);
step(stop, Pid, Reason) -> exit(Pid, Reason);
step(wait, Pid, Ms) -> advance(Pid, get(now) + Ms).

advance(Pid, Until) ->
    note_timers(Pid),
    case lists:sort([{At, Ref, Msg} || {{timer, Ref}, {At, Msg}} <- get(), At =< Until]) of
        [] ->
            put(now, Until);
        [{At, Ref, Msg} | _] ->
            erase({timer, Ref}),
            put(now, At),
            is_integer(erlang:cancel_timer(Ref)) andalso (Pid ! {timeout, Ref, Msg}),
            idle(Pid),
            advance(Pid, Until)
    end.

idle(Pid) ->
    Logged = ets:match(get(tab), {{event, '$1'}, '_'}),
    sync(Pid),
    sync(Pid),
    Logged =:= ets:match(get(tab), {{event, '$1'}, '_'}) orelse idle(Pid).

note_timers(Pid) ->
    Ref = erlang:trace_delivered(Pid),
    receive {trace_delivered, _, Ref} -> note_timers() end.

note_timers() ->
    receive
        {trace, _, call, {erlang, start_timer, [Ms, _, Msg, _]}} ->
            receive {trace, _, return_from, _, Ref} -> put({timer, Ref}, {get(now) + Ms - ?HOUR, Msg}) end,
            note_timers()
    after 0 -> ok
    end.

sync(Pid) -> otp_sup:sync(Pid).

report() ->
    Patience = case otp_run:pid(machine) of undefined -> infinity; _ -> 0 end,
    [answer(Id, Word, gen_statem:wait_response(Id, Patience)) || {{call, Id}, Word} <- get()].

answer(_, _, timeout) -> ok;
answer(Id, Word, Response) ->
    erase({call, Id}),
    otp_run:log(get(tab), Word, case Response of {reply, State} -> [answered, State]; {error, _} -> [failed] end).

callback_mode() -> [handle_event_function, state_enter].

init({Tab, Driver}) ->
    process_flag(trap_exit, true),
    ets:insert(Tab, {{proc, machine, self()}}),
    erlang:trace(self(), true, [call, {tracer, Driver}]),
    {ok, s0, Tab, lists:flatmap(fun action/1, rule(Tab, s0, init))}.

handle_event(Type, Content, State, Tab) ->
    [Event | _] = Words = describe(Type, Content),
    otp_run:log(Tab, '*', [State | Words]),
    Rule = rule(Tab, State, Event),
    [gen_statem:reply(From, State) || {call, From} <- [Type], not lists:member(postpone, Rule)],
    [otp_run:fail(Reason) || {exit, Reason} <- Rule],
    {next_state, lists:last([State | [S || {goto, S} <- Rule]]), Tab, lists:flatmap(fun action/1, Rule)}.

terminate(Reason, State, Tab) -> otp_run:log(Tab, '*', [State, terminate, otp_run:reason(Reason)]).

describe(enter, From) -> [enter, From];
describe(state_timeout, _) -> [state, timeout];
describe(timeout, _) -> [event, timeout];
describe({timeout, Name}, _) -> [Name, timeout];
describe({call, _}, Word) -> [Word, call];
describe(Type, Word) -> [Word, Type].

rule(Tab, State, Event) ->
    case [{Key, Actions} || {{rule, _} = Key, S, E, Actions} <- ets:tab2list(Tab),
                            E =:= Event, S =:= State orelse S =:= '*'] of
        [{Key, Actions} | _] -> ets:delete(Tab, Key), Actions;
        [] -> []
    end.

action({goto, _}) -> [];
action(postpone) -> [postpone];
action({insert, Word}) -> [{next_event, internal, Word}];
action({send, Word}) -> self() ! Word, [];
action({state, T}) -> [{state_timeout, ms(T), none}];
action({event, T}) -> [{timeout, ms(T), none}];
action({Name, T}) -> [{{timeout, Name}, ms(T), none}].

ms(off) -> infinity;
ms(0) -> 0;
ms(Ms) -> Ms + ?HOUR.
