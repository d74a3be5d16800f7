-module(bank).
-behaviour(gen_server).
-export([run/2, init/1, handle_call/3, handle_cast/2]).

run(N, [Accounts, InFlight]) ->
    Pids = [element(2, gen_server:start_link(?MODULE, self(), [])) || _ <- lists:seq(1, Accounts)],
    Peers = bench:shared(peers, list_to_tuple(Pids)),
    [ok = gen_server:call(Pid, {peers, Peers}) || Pid <- Pids],
    Each = max(1, N div InFlight),
    Total = Each * InFlight,
    Result = bench:timed(Total, fun() ->
        [transfer(Peers, Each - 1) || _ <- lists:seq(1, InFlight)],
        [receive done -> ok end || _ <- lists:seq(1, InFlight)]
    end),
    {Paid, Received} = lists:unzip([gen_server:call(Pid, {credit, 0}) || Pid <- Pids]),
    {Total, Total} = {lists:sum(Paid), lists:sum(Received)},
    Result.

transfer(Peers, Left) ->
    A = rand:uniform(tuple_size(Peers)),
    B =
        case rand:uniform(tuple_size(Peers) - 1) of
            Other when Other >= A -> Other + 1;
            Other -> Other
        end,
    gen_server:cast(element(min(A, B), Peers), {transfer, max(A, B), Left}).

init(Owner) -> {ok, {0, 0, {}, Owner}}.

handle_call({peers, Peers}, _From, {Paid, Received, _, Owner}) ->
    {reply, ok, {Paid, Received, Peers, Owner}};
handle_call({credit, Amount}, _From, {Paid, Received, Peers, Owner}) ->
    {reply, {Paid, Received + Amount}, {Paid, Received + Amount, Peers, Owner}}.

handle_cast({transfer, To, Left}, {Paid, Received, Peers, Owner}) ->
    {_, _} = gen_server:call(element(To, Peers), {credit, 1}, infinity),
    case Left of
        0 -> Owner ! done;
        _ -> transfer(Peers, Left - 1)
    end,
    {noreply, {Paid + 1, Received, Peers, Owner}}.
