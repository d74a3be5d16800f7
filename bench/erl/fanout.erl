-module(fanout).
-export([run/2]).

run(N, [Members, Burst]) ->
    {ok, _} = pg:start_link(),
    Root = self(),
    ok = pg:join(members, [spawn_link(fun() -> member(Root, Burst, 0) end) || _ <- lists:seq(1, Members)]),
    Bursts = max(1, N div Burst div Members),
    Payload = bench:payload(),
    bench:timed(Bursts * Burst * Members, fun() ->
        [burst(Members, Burst, Payload) || _ <- lists:seq(1, Bursts)]
    end).

burst(Members, Burst, Payload) ->
    [send(pg:get_members(members), {Count, Payload}) || Count <- lists:seq(1, Burst)],
    reports(Members, Burst * (Burst + 1) div 2).

send([], _) ->
    ok;
send([Pid | Pids], Message) ->
    Pid ! Message,
    send(Pids, Message).

reports(0, _) ->
    ok;
reports(Left, Sum) ->
    receive Report -> Sum = Report end,
    reports(Left - 1, Sum).

member(Root, Burst, Sum) ->
    receive
        {Burst, _} ->
            Root ! Sum + Burst,
            member(Root, Burst, 0);
        {Count, _} ->
            member(Root, Burst, Sum + Count)
    end.
