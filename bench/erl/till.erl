%% The machine of machine.go. The argument is 0 for events and 1 for calls.
-module(till).
-behaviour(gen_statem).
-export([run/2, init/1, callback_mode/0, handle_event/4]).

run(N, [0]) ->
    {ok, Till} = gen_statem:start_link(?MODULE, [], [{spawn_opt, cast:long_queue()}]),
    cast:stream(N, fun(Deposit) -> Till ! Deposit end, fun() -> total(Till) end);
run(N, [1]) ->
    {ok, Till} = gen_statem:start_link(?MODULE, [], []),
    cast:stream(N, fun(Deposit) -> gen_statem:call(Till, Deposit) end, fun() -> total(Till) end).

total(Till) -> gen_statem:call(Till, {deposit, 0, false}).

init([]) -> {ok, empty, {0, 0}}.

callback_mode() -> handle_event_function.

handle_event(info, {deposit, Amount, _}, State, Data) ->
    {Next, NewData} = step(State, Amount, Data),
    {next_state, Next, NewData};
handle_event({call, From}, {deposit, Amount, _}, State, Data) ->
    {Next, {Held, Banked} = NewData} = step(State, Amount, Data),
    {next_state, Next, NewData, {reply, From, Held + Banked}}.

step(empty, Amount, {_, Banked}) -> {holding, {Amount, Banked}};
step(holding, Amount, {Held, Banked}) -> {empty, {0, Banked + Held + Amount}}.
