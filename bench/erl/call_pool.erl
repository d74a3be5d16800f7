%% Round robin by a shared counter, so that no manager process adds a hop.
-module(call_pool).
-export([run/2]).

run(N, [Size]) ->
    Servers = [element(2, gen_server:start_link(call, 0, [])) || _ <- lists:seq(1, Size)],
    Pool = {list_to_tuple(Servers), atomics:new(1, [])},
    Each = max(1, N div Size),
    Payload = bench:payload(),
    Total = Each * Size,
    Result = bench:timed(Total, fun() ->
        Callers = [spawn_monitor(fun() -> calls(Pool, Payload, Each) end) || _ <- Servers],
        [receive {'DOWN', Ref, _, _, Why} -> normal = Why end || {_, Ref} <- Callers]
    end),
    Total = lists:sum([sys:get_state(S) || S <- Servers]),
    Result.

calls(_, _, 0) ->
    ok;
calls({Servers, Turn} = Pool, Payload, Left) ->
    Server = element(atomics:add_get(Turn, 1, 1) rem tuple_size(Servers) + 1, Servers),
    gen_server:call(Server, {add, 1, Payload}, infinity),
    calls(Pool, Payload, Left - 1).
