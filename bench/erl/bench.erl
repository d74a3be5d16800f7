%% Runs one round for the Go runner. A workload module exports run(N, Args),
%% which returns its result and checks it by matching.
-module(bench).
-export([main/1, version/0, timed/2, payload/0, shared/2, serve/1]).

main([N, Budget, Module | Args]) ->
    Ints = [list_to_integer(A) || A <- Args],
    Run = fun(Size) -> isolated(list_to_atom(Module), Size, Ints) end,
    Size =
        case list_to_integer(Budget) of
            0 -> list_to_integer(N);
            Ns -> warm_up(Run, 1000, Ns)
        end,
    io:format("~w~n", [Run(Size)]),
    halt().

version() ->
    Flavor =
        case erlang:system_info(emu_flavor) of
            jit -> "with its JIT";
            _ -> "WITHOUT its JIT, which flatters goxtc"
        end,
    io:format("Erlang/OTP ~s ~s~n", [erlang:system_info(otp_release), Flavor]),
    halt().

%% Runs with a growing N, and returns the N that fills the budget.
warm_up(Run, N, Budget) ->
    case Run(N) of
        Each when Each * N >= Budget / 10 -> max(1, trunc(Budget / Each));
        _ -> warm_up(Run, N * 4, Budget)
    end.

%% The processes that a run has linked to end with it.
isolated(Module, N, Args) ->
    {_, Ref} = spawn_monitor(fun() -> exit({result, Module:run(N, Args)}) end),
    receive
        {'DOWN', Ref, _, _, {result, Value}} ->
            Value;
        {'DOWN', Ref, _, _, Reason} ->
            io:format(standard_error, "~p~n", [Reason]),
            halt(1)
    end.

%% Returns the nanoseconds that F takes for each of Ops operations.
timed(Ops, F) ->
    Began = erlang:monotonic_time(nanosecond),
    F(),
    (erlang:monotonic_time(nanosecond) - Began) / Ops.

payload() -> list_to_binary(lists:seq(0, 63)).

%% Returns Term as a literal, which processes share rather than copy. Each run has
%% its own key, since replacing a term would set every process collecting.
shared(Name, Term) ->
    persistent_term:put({self(), Name}, Term),
    persistent_term:get({self(), Name}).

%% Tells the runner the port, and answers it until the client has finished.
serve(Listener) ->
    {ok, Port} = inet:port(Listener),
    io:format("~w~n", [Port]),
    answer().

answer() ->
    case io:get_line("") of
        eof ->
            halt();
        _ ->
            io:format("~w ~w~n", [erlang:memory(total), erlang:system_info(process_count)]),
            answer()
    end.
