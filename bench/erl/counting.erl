-module(counting).
-export([run/2]).

run(N, []) ->
    Owner = self(),
    Counter = spawn_opt(fun() -> Owner ! {sum, count(N, 0)} end, [link | cast:long_queue()]),
    cast:stream(N, fun(Deposit) -> Counter ! Deposit end, fun() -> receive {sum, Sum} -> Sum end end).

count(0, Sum) -> Sum;
count(Left, Sum) -> receive {deposit, Amount, _} -> count(Left - 1, Sum + Amount) end.
