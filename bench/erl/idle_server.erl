-module(idle_server).
-export([run/2]).

run(N, []) ->
    Before = idle:others(),
    Pids = [element(2, gen_server:start(account, {}, [])) || _ <- lists:seq(1, N)],
    roll_call(Pids, 1),
    Bytes = (idle:others() - Before) / N,
    roll_call(Pids, 2),
    Bytes.

roll_call(Pids, Balance) ->
    lists:foreach(fun(Pid) -> Balance = account:deposit(Pid, 1, false) end, Pids).
