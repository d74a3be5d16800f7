%% Runs each line of a file as a script, and writes one line of trace for each.
-module(otp_run).
-export([main/2, log/3, watch/2, pid/1, alive/0, reason/1, fail/1]).

main(In, Out) ->
    logger:set_primary_config(level, none),
    otp_fsm:trace_timers(),
    {ok, Text} = file:read_file(In),
    Runs = [spawn_monitor(fun() -> exit({trace, run(Line)}) end)
            || Line <- string:lexemes(binary_to_list(Text), "\n")],
    ok = file:write_file(Out, [[result(Ref), $\n] || {_, Ref} <- Runs]).

result(Ref) ->
    receive
        {'DOWN', Ref, _, _, {trace, Trace}} -> Trace;
        {'DOWN', Ref, _, _, Why} -> io_lib:format("failed: ~0p", [Why])
    end.

run(Line) ->
    [[Kind] | Steps] = [[word(W) || W <- string:lexemes(S, " ")] || S <- string:lexemes(Line, ";")],
    Mod = list_to_atom("otp_" ++ atom_to_list(Kind)),
    process_flag(trap_exit, true),
    put(tab, ets:new(?MODULE, [ordered_set, public])),
    lists:join($|, [step(Mod, Step) || Step <- Steps]).

word(W) ->
    case {string:lexemes(W, ":"), string:to_integer(W)} of
        {[_], {N, ""}} -> N;
        {[_], _} -> list_to_atom(W);
        {Parts, _} -> list_to_tuple([word(P) || P <- Parts])
    end.

step(_, [strict]) ->
    put(strict, true),
    "";
step(Mod, Step) ->
    Tab = get(tab),
    Mod:step(Step),
    settle(Mod),
    [died(Name, Pid, Ref) || {{watched, Pid}, {Name, Ref}} <- get(), not is_process_alive(Pid)],
    Mod:report(),
    Events = ets:match(Tab, {{event, '_'}, '$1'}),
    ets:match_delete(Tab, {{event, '_'}, '_'}),
    lists:join($;, Events).

died(Name, Pid, Ref) ->
    erase({watched, Pid}),
    receive {'DOWN', Ref, _, _, Why} -> log(get(tab), Name, [died, reason(Why)]) end.

%% Returns when nothing more can happen, with no use of the clock. A link or
%% monitor to a dead process is a signal on its way. A process that answers
%% twice with nothing logged meanwhile has no work left, even from itself.
settle(Mod) ->
    {Pids, _} = Before = snapshot(),
    Told = lists:all(fun(Pid) -> told(Pid, [self() | Pids]) end, Pids),
    [Mod:sync(Pid) || Pid <- Pids ++ Pids],
    case Told andalso snapshot() =:= Before of
        true -> ok;
        false -> erlang:yield(), settle(Mod)
    end.

snapshot() ->
    Pids = [Pid || {_, Pid} <- alive()],
    {Pids, ets:info(get(tab), size)}.

told(Pid, Live) ->
    case process_info(Pid, [links, monitors]) of
        [{links, Links}, {monitors, Monitors}] ->
            lists:all(fun(P) -> lists:member(P, Live) end, Links ++ [P || {process, P} <- Monitors]);
        undefined ->
            false
    end.

log(Tab, Lane, Words) ->
    Text = lists:join($\s, [io_lib:format("~w", [W]) || W <- [Lane | Words]]),
    ets:insert(Tab, {{event, erlang:unique_integer([monotonic])}, [C || C <- lists:flatten(Text), C =/= $']}).

watch(Name, Pid) -> put({watched, Pid}, {Name, monitor(process, Pid)}).

%% Each process enters itself in the table as {{proc, Name, Pid}}.
alive() ->
    [{Name, Pid} || [Name, Pid] <- ets:match(get(tab), {{proc, '$1', '$2'}}), is_process_alive(Pid)].

pid(Name) -> proplists:get_value(Name, alive()).

fail(panic) -> error(panic);
fail(wrapped) -> exit({shutdown, wrapped});
fail(Reason) -> exit(Reason).

reason({shutdown, wrapped}) -> wrapped;
reason({panic, _Stack}) -> panic;
reason(Reason) -> Reason.
