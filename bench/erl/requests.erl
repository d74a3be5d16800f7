-module(requests).
-export([run/2, drive/4]).

run(N, [Accounts, _, Tiers, _] = Args) ->
    Start = fun(Tier, {Next, All}) ->
        Size = Tier * Accounts div Tiers - (Tier - 1) * Accounts div Tiers,
        Pids = [element(2, account:start_link(Next)) || _ <- lists:seq(1, Size)],
        {bench:shared(Tier, list_to_tuple(Pids)), Pids ++ All}
    end,
    {Front, All} = lists:foldr(Start, {{}, []}, lists:seq(1, Tiers)),
    drive(N, Args, {Front, All}, fun(Pid) -> Pid end).

%% Times the requests to the keys in Front, and checks that each tier has been
%% given every deposit. Find gives the server for a key.
drive(N, [_, Callers, Tiers, SlowEvery], {Front, All}, Find) ->
    Sum = fun() -> lists:sum([account:deposit(Find(Key), 0, false) || Key <- All]) end,
    0 = Sum(),
    Each = max(1, N div Callers),
    Result = bench:timed(Each * Callers, fun() ->
        Running = [
            spawn_monitor(fun() -> calls(Front, Find, SlowEvery, Id, Id + Each) end)
         || Id <- lists:seq(1, Callers)
        ],
        [receive {'DOWN', Ref, _, _, Why} -> normal = Why end || {_, Ref} <- Running]
    end),
    Total = Each * Callers * Tiers,
    Total = Sum(),
    Result.

calls(_, _, _, End, End) ->
    ok;
calls(Front, Find, SlowEvery, I, End) ->
    Slow = SlowEvery > 0 andalso I rem SlowEvery =:= 0,
    true = account:deposit(Find(account:any_of(Front)), 1, Slow) >= 1,
    calls(Front, Find, SlowEvery, I + 1, End).
