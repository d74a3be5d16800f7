%% The Erlang side of the benchmark: one gen_server, and a client that obeys its input.
-module(peer_bench).
-behaviour(gen_server).
-export([server/0, client/0, init/1, handle_call/3, handle_cast/2, handle_info/2]).

-define(STRIDE, 20).

init([]) -> {ok, 0}.
handle_call(count, _, N) -> {reply, N, 0};
handle_call(Request, _, N) -> {reply, Request, N}.
handle_cast(_, N) -> {noreply, N}.
handle_info(_, N) -> {noreply, N + 1}.

server() ->
    {ok, _} = gen_server:start({local, server}, ?MODULE, [], [{spawn_opt, [{message_queue_data, off_heap}]}]),
    io:format("ready~n"),
    eof = io:get_line(""),
    halt().

client() ->
    Node = 'server@127.0.0.1',
    Server = erpc:call(Node, erlang, whereis, [server]),
    {ok, {net_address, _, _, tls, _}} = net_kernel:node_info(Node, address),
    io:format("ready~n"),
    obey(Server).

obey(Server) ->
    case io:fread("", "~a ~d ~d ~d") of
        {ok, [Op, Procs, Bytes, Ms]} ->
            io:format("~b ~b~n", measure(Server, Op, Procs, binary:copy(<<0>>, Bytes), Ms)),
            obey(Server);
        eof ->
            halt()
    end.

measure(Server, Op, Procs, Payload, Ms) ->
    Began = erlang:monotonic_time(nanosecond),
    Work = fun() -> exit({done, loop(Server, Op, Payload, Began + Ms * 1000000, 0)}) end,
    Refs = [element(2, spawn_monitor(Work)) || _ <- lists:seq(1, Procs)],
    Total = lists:sum([receive {'DOWN', Ref, _, _, Reason} -> {done, N} = Reason, N end || Ref <- Refs]),
    Op =:= send andalso await(Server, Total),
    [Total, erlang:monotonic_time(nanosecond) - Began].

await(_, 0) -> ok;
await(Server, Left) when Left > 0 -> await(Server, Left - gen_server:call(Server, count, infinity)).

loop(Server, Op, Payload, End, N) ->
    case N rem ?STRIDE =/= 0 orelse erlang:monotonic_time(nanosecond) < End of
        true ->
            operate(Server, Op, Payload, N),
            loop(Server, Op, Payload, End, N + 1);
        false ->
            N
    end.

operate(Server, send, Payload, _) ->
    Server ! Payload;
operate(Server, call, Payload, _) ->
    true = byte_size(gen_server:call(Server, Payload, infinity)) =:= byte_size(Payload);
operate(Server, value, _, N) ->
    {order, N, _, _} = gen_server:call(Server, {order, N, <<"blue widget">>, 3}, infinity).
