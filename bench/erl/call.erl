-module(call).
-behaviour(gen_server).
-export([run/2, measure/2, init/1, handle_call/3, handle_cast/2]).

run(N, []) ->
    {ok, Server} = gen_server:start_link(?MODULE, 0, []),
    measure(Server, N).

measure(Server, N) ->
    Payload = bench:payload(),
    bench:timed(N, fun() -> N = calls(Server, Payload, N, 0) end).

calls(_, _, 0, Total) ->
    Total;
calls(Server, Payload, Left, _) ->
    calls(Server, Payload, Left - 1, gen_server:call(Server, {add, 1, Payload}, infinity)).

init(Total) -> {ok, Total}.

handle_call({add, Count, _}, _From, Total) -> {reply, Total + Count, Total + Count}.

handle_cast(_, Total) -> {noreply, Total}.
