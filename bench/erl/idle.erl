%% The processes wait in receive. They do not hibernate, which would shrink them
%% at the price of a collection for each message.
-module(idle).
-export([run/2, others/0]).

run(N, []) ->
    Before = others(),
    Pids = [spawn(fun answer/0) || _ <- lists:seq(1, N)],
    roll_call(Pids),
    Bytes = (others() - Before) / N,
    roll_call(Pids),
    Bytes.

%% The memory of all processes but this one, which holds the list.
others() ->
    garbage_collect(),
    {memory, Own} = process_info(self(), memory),
    erlang:memory(processes_used) - Own.

roll_call(Pids) ->
    lists:foreach(fun(Pid) -> Pid ! self(), receive here -> ok end end, Pids).

answer() ->
    receive From -> From ! here end,
    answer().
