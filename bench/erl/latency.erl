%% The Percent percentile of a round trip (kind 0) or of a gen_server call (kind 1).
-module(latency).
-export([run/2]).

run(N, [0, Percent]) ->
    Peer = spawn_link(fun pingpong:pong/0),
    Payload = bench:payload(),
    laps(N, Percent, fun(Count) ->
        Peer ! {self(), Count, Payload},
        receive {Next, _} -> Next end
    end);
run(N, [1, Percent]) ->
    {ok, Server} = gen_server:start_link(call, 0, []),
    Payload = bench:payload(),
    laps(N, Percent, fun(_) -> gen_server:call(Server, {add, 1, Payload}, infinity) end).

%% Trip takes the number of trips so far and returns the next. The times stay off
%% the heap, where the collector would copy them. The first tenth is a warm-up.
laps(N, Percent, Trip) ->
    Times = atomics:new(N, []),
    lap(0, N, Trip, Times, erlang:monotonic_time(nanosecond)),
    Warm = lists:sort([atomics:get(Times, I) || I <- lists:seq(N div 10 + 1, N)]),
    lists:nth((Percent * length(Warm) + 99) div 100, Warm).

lap(N, N, _, _, _) ->
    ok;
lap(Count, N, Trip, Times, Began) ->
    Next = Count + 1,
    Next = Trip(Count),
    Now = erlang:monotonic_time(nanosecond),
    atomics:put(Times, Next, Now - Began),
    lap(Next, N, Trip, Times, Now).
