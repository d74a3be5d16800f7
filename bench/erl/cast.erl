-module(cast).
-export([run/2, stream/3, long_queue/0]).

run(N, []) ->
    {ok, Server} = gen_server:start_link(account, {}, [{spawn_opt, long_queue()}]),
    stream(
        N,
        fun(Deposit) -> gen_server:cast(Server, Deposit) end,
        fun() -> gen_server:call(Server, balance, infinity) end
    ).

%% As the manual advises for a process that may get a long queue.
long_queue() -> [{message_queue_data, off_heap}].

%% Times deposits of 1 to N, until Balance has their sum.
stream(N, Put, Balance) ->
    Sum = N * (N + 1) div 2,
    bench:timed(N, fun() ->
        put_all(Put, 1, N),
        Sum = Balance()
    end).

put_all(_, I, N) when I > N ->
    ok;
put_all(Put, I, N) ->
    Put({deposit, I, false}),
    put_all(Put, I + 1, N).
