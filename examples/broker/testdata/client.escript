#!/usr/bin/env escript
%% Talks to the broker with gen_tcp's own {packet,4} framing. It subscribes to
%% "to-erlang" and publishes each message that it gets, reversed, to "from-erlang".
main([Port]) ->
    Sub = connect(Port, <<$S, 1, "to-erlang">>),
    Pub = connect(Port, <<$P, 1, "from-erlang">>),
    io:format("ready~n"),
    relay(Sub, Pub).

connect(Port, Hello) ->
    {ok, S} = gen_tcp:connect({127, 0, 0, 1}, list_to_integer(Port),
                              [binary, {packet, 4}, {active, false}, {exit_on_close, false}]),
    ok = gen_tcp:send(S, Hello),
    {ok, <<$K>>} = gen_tcp:recv(S, 0, 30000),
    S.

relay(Sub, Pub) ->
    case gen_tcp:recv(Sub, 0, 30000) of
        {ok, <<$M, Body/binary>>} ->
            ok = gen_tcp:send(Pub, [$M, lists:reverse(binary_to_list(Body))]),
            relay(Sub, Pub);
        {ok, <<$Z>>} ->
            ok = gen_tcp:send(Pub, <<$Z>>),
            ok = gen_tcp:shutdown(Pub, write),
            {ok, <<$K>>} = gen_tcp:recv(Pub, 0, 30000)
    end.
