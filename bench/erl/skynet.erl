-module(skynet).
-export([run/2]).

run(N, []) ->
    {Leaves, Nodes} = tree_size(N, 1, 1),
    Sum = Leaves * (Leaves - 1) div 2,
    bench:timed(Nodes, fun() ->
        start(0, Leaves),
        Sum = sum(1, 0)
    end).

tree_size(N, Leaves, Nodes) when Leaves * 10 > N -> {Leaves, Nodes};
tree_size(N, Leaves, Nodes) -> tree_size(N, Leaves * 10, Nodes + Leaves * 10).

start(Number, Leaves) ->
    Parent = self(),
    spawn(fun() -> Parent ! subtree(Number, Leaves) end).

subtree(Number, 1) ->
    Number;
subtree(Number, Leaves) ->
    Each = Leaves div 10,
    [start(Number + I * Each, Each) || I <- lists:seq(0, 9)],
    sum(10, 0).

sum(0, Sum) -> Sum;
sum(Left, Sum) -> receive N -> sum(Left - 1, Sum + N) end.
