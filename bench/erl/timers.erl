-module(timers).
-export([run/2]).

run(N, []) ->
    lists:foreach(fun set/1, lists:seq(1, N div 5)),
    Each = bench:timed(N, fun() -> set_and_cancel(N) end),
    erlang:send_after(2, self(), last),
    receive First -> last = First end,
    Each.

set(I) -> erlang:send_after(600000 + I * 7919 rem 600000, self(), early).

set_and_cancel(0) ->
    ok;
set_and_cancel(I) ->
    true = is_integer(erlang:cancel_timer(set(I))),
    set_and_cancel(I - 1).
