%% Batch = 1 sets delay_send, which lets the driver gather frames into one write.
-module(echo).
-export([run/2]).

run(_, [Batch]) ->
    {ok, Listener} = gen_tcp:listen(0, [
        binary,
        {ip, {127, 0, 0, 1}},
        {packet, 4},
        {active, false},
        {nodelay, true},
        {delay_send, Batch =:= 1},
        {buffer, 4096},
        {backlog, 1024}
    ]),
    spawn(fun() -> accept(Listener) end),
    bench:serve(Listener).

accept(Listener) ->
    {ok, Socket} = gen_tcp:accept(Listener),
    spawn(fun() -> accept(Listener) end),
    ok = inet:setopts(Socket, [{active, true}]),
    loop(Socket).

loop(Socket) ->
    receive
        {tcp, Socket, Frame} ->
            ok = gen_tcp:send(Socket, Frame),
            loop(Socket);
        {tcp_closed, Socket} ->
            ok
    end.
