%% A table finds a running account, and a supervisor starts a missing one.
-module(on_demand).
-behaviour(supervisor).
-export([run/2, init/1]).

run(N, [Accounts | _] = Args) ->
    {ok, Tree} = supervisor:start_link(?MODULE, []),
    Table = ets:new(?MODULE, [public, {read_concurrency, true}]),
    Names = [<<"account/", (integer_to_binary(I))/binary>> || I <- lists:seq(1, Accounts)],
    Front = bench:shared(names, list_to_tuple(Names)),
    Result = requests:drive(N, Args, {Front, Names}, fun(Name) -> find(Tree, Table, Name) end),
    %% Or it logs its parent's exit as a crash.
    ok = gen_server:stop(Tree),
    Result.

find(Tree, Table, Name) ->
    case ets:lookup(Table, Name) of
        [{_, Pid}] -> Pid;
        [] -> start(Tree, Table, Name)
    end.

start(Tree, Table, Name) ->
    case supervisor:start_child(Tree, #{id => Name, start => {account, start_link, [{}]}, restart => temporary}) of
        {ok, Pid} ->
            ets:insert(Table, {Name, Pid}),
            Pid;
        {error, {already_started, Pid}} ->
            Pid
    end.

init([]) -> {ok, {#{}, []}}.
