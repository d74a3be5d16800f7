-module(ring).
-export([run/2]).

run(N, [Size]) ->
    Root = self(),
    Payload = bench:payload(),
    [First | Rest] = Nodes = [
        spawn_link(fun() -> receive {next, Next} -> forward(Root, I, Next) end end)
     || I <- lists:seq(0, Size - 1)
    ],
    [Node ! {next, Next} || {Node, Next} <- lists:zip(Nodes, Rest ++ [First])],
    Last = N rem Size,
    bench:timed(N, fun() ->
        First ! {N, Payload},
        receive Done -> {Last, Payload} = Done end
    end).

forward(Root, I, Next) ->
    receive
        {0, Payload} -> Root ! {I, Payload};
        {Left, Payload} -> Next ! {Left - 1, Payload}
    end,
    forward(Root, I, Next).
