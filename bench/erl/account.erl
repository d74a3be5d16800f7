%% The server of the service workloads. It passes each deposit on to one of Next,
%% a tuple of accounts, unless that is empty.
-module(account).
-behaviour(gen_server).
-export([start_link/1, deposit/3, any_of/1, init/1, handle_call/3, handle_cast/2]).

start_link(Next) -> gen_server:start_link(?MODULE, Next, []).

deposit(Account, Amount, Slow) -> gen_server:call(Account, {deposit, Amount, Slow}, 5000).

any_of(Tuple) -> element(rand:uniform(tuple_size(Tuple)), Tuple).

init(Next) -> {ok, {0, Next}}.

handle_call({deposit, Amount, Slow}, _From, {Balance, Next}) ->
    tuple_size(Next) > 0 andalso deposit(any_of(Next), Amount, Slow),
    Slow andalso timer:sleep(1),
    {reply, Balance + Amount, {Balance + Amount, Next}};
handle_call(balance, _From, {Balance, _} = State) ->
    {reply, Balance, State}.

handle_cast({deposit, Amount, _}, {Balance, Next}) -> {noreply, {Balance + Amount, Next}}.
