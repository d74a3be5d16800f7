-module(pingpong).
-export([run/2, pong/0]).

run(N, [Pairs]) ->
    Trips = max(1, N div Pairs),
    Root = self(),
    Payload = bench:payload(),
    Pingers = [
        spawn_link(fun() ->
            Peer = spawn_link(fun pong/0),
            Root ! {done, ping(Peer, Trips)},
            unlink(Peer),
            exit(Peer, shutdown)
        end)
     || _ <- lists:seq(1, Pairs)
    ],
    bench:timed(Trips * Pairs, fun() ->
        [Pinger ! {0, Payload} || Pinger <- Pingers],
        [receive {done, Ball} -> {Trips, Payload} = Ball end || _ <- Pingers]
    end).

ping(_, 0) ->
    receive Ball -> Ball end;
ping(Peer, Left) ->
    receive {Count, Payload} -> Peer ! {self(), Count, Payload} end,
    ping(Peer, Left - 1).

pong() ->
    receive {From, Count, Payload} -> From ! {Count + 1, Payload} end,
    pong().
