%% Links, trapped exits and monitors. link_test.go describes the steps.
-module(otp_link).
-export([step/1, sync/1, report/0]).

step([spawn, A]) ->
    Tab = get(tab),
    otp_run:watch(A, enter(Tab, A, spawn(fun() -> actor(Tab, A) end)));
step([Op, A | Args]) ->
    case otp_run:pid(A) of
        undefined -> ok;
        Pid -> step(Op, Pid, Args)
    end.

step(kill, Pid, []) -> exit(Pid, kill);
step(stop, Pid, [Reason]) -> exit(Pid, Reason);
step(Op, Pid, Args) ->
    ask(Pid, {Op, Args, get(strict)}),
    [otp_run:watch(hd(Args), otp_run:pid(hd(Args))) || Op =:= spawn_link].

sync(Pid) -> ask(Pid, sync).

report() -> ok.

ask(Pid, Request) ->
    Ref = monitor(process, Pid),
    Pid ! {ask, self(), Ref, Request},
    receive
        {Ref, done} -> demonitor(Ref, [flush]);
        {'DOWN', Ref, _, _, _} -> true
    end.

enter(Tab, Name, Pid) ->
    ets:insert(Tab, {{proc, Name, Pid}}),
    Pid.

actor(Tab, Me) ->
    put(tab, Tab),
    receive
        {ask, From, Ref, sync} ->
            From ! {Ref, done};
        {ask, From, Ref, {Op, Args, Strict}} ->
            act(Op, Args, Me, Strict),
            %% This returns once the signals just sent have arrived.
            otp_run:alive(),
            From ! {Ref, done}
    end,
    actor(Tab, Me).

act(trap, [On], _, _) -> process_flag(trap_exit, On =:= on);
act(exit, [Reason], _, _) -> otp_run:fail(Reason);
act(send, [B, Word], Me, _) -> find(B) ! {mail, Me, Word};
act(last_words, [B, Word, Reason], Me, _) -> find(B) ! {mail, Me, Word}, otp_run:fail(Reason);
act(unlink, [B], _, _) -> unlink(find(B));
act(monitor, [B, Tag], _, _) -> put(monitor(process, find(B)), {tag, Tag});
act(demonitor, [Tag], _, _) -> [demonitor(Ref, [flush]) || {Ref, {tag, T}} <- get(), T =:= Tag];
act(link, [B], Me, Strict) ->
    try (Strict =:= true orelse is_process_alive(find(B))) andalso link(find(B))
    catch error:noproc -> otp_run:log(get(tab), Me, [link, noproc])
    end;
act(spawn_link, [B], _, _) ->
    Tab = get(tab),
    enter(Tab, B, spawn_link(fun() -> actor(Tab, B) end));
act(spawn_monitor, [B, Tag, Reason], _, _) ->
    {Pid, Ref} = spawn_monitor(fun() -> otp_run:fail(Reason) end),
    enter(get(tab), B, Pid),
    put(Ref, {tag, Tag}),
    Own = monitor(process, Pid),
    receive {'DOWN', Own, _, _, _} -> ok end;
act(read, [], _, _) -> read().

read() ->
    receive
        {mail, From, Word} -> got(From, [mail, Word]);
        {'EXIT', Pid, Why} -> got(name(Pid), [exit, otp_run:reason(Why)]);
        {'DOWN', Ref, _, Pid, Why} -> got(name(Pid), [down, element(2, get(Ref)), otp_run:reason(Why)])
    after 0 -> ok
    end.

got(From, Words) ->
    otp_run:log(get(tab), From, Words),
    read().

find(Name) -> hd(hd(ets:match(get(tab), {{proc, Name, '$1'}}))).

name(Pid) -> hd(hd(ets:match(get(tab), {{proc, '$1', Pid}}))).
