%% Supervisors, and the gen_servers under them. sup_test.go describes the steps.
-module(otp_sup).
-export([step/1, sync/1, report/0]).
-export([start_deaf/1, init/1, handle_info/2, terminate/2]).

step([tree, Id, Strategy, Max | Children]) ->
    {Intensity, Period} = case Max of {_, _} -> Max; _ -> {Max, 3600} end,
    put({tree, Id}, {#{strategy => Strategy, intensity => Intensity, period => Period}, [spec(C) || C <- Children]});
step([start, Id]) ->
    #{start := {M, F, A}} = spec({Id, permanent}),
    case apply(M, F, A) of
        {ok, Pid} -> otp_run:watch(Id, Pid);
        {error, _} -> answer(error)
    end;
step([fail, Id, Times]) ->
    ets:insert(get(tab), {{fail, Id}, Times});
step([wait, Ms]) ->
    %% Only ever used to outlast a period, so a late wake-up changes nothing.
    timer:sleep(Ms);
step([Op, Id | Args]) ->
    case otp_run:pid(Id) of
        undefined -> ok;
        Pid -> step(Op, Pid, Args)
    end.

step(exit, Pid, [Reason]) -> Pid ! {exit, Reason};
step(kill, Pid, []) -> exit(Pid, kill);
step(shutdown, Pid, []) -> exit(Pid, shutdown);
step(stranger, Pid, []) ->
    {_, Ref} = spawn_monitor(fun() -> link(Pid), true = is_process_alive(Pid), exit(boom) end),
    receive {'DOWN', Ref, _, _, boom} -> ok end;
step(interrupt, Pid, [Id]) ->
    ets:insert(get(tab), {{hold, Id}, self()}),
    exit(otp_run:pid(Id), kill),
    receive {held, Child} -> exit(Pid, shutdown), Child ! go end;
step(add, Pid, [Child]) -> answer(supervisor:start_child(Pid, spec(Child)));
step(remove, Pid, [Id]) ->
    answer(supervisor:terminate_child(Pid, Id)),
    supervisor:delete_child(Pid, Id);
step(terminate, Pid, [Id]) -> answer(supervisor:terminate_child(Pid, Id));
step(restart, Pid, [Id]) -> answer(supervisor:restart_child(Pid, Id)).

answer(Result) when is_tuple(Result) -> answer(element(1, Result));
answer(Result) -> otp_run:log(get(tab), answer, [Result]).

spec({Id, Restart}) ->
    spec({Id, Restart, polite});
spec({Id, Restart, Manner}) ->
    Spec = #{id => Id, restart => Restart, shutdown => case Manner of polite -> infinity; _ -> 5 end},
    case get({tree, Id}) of
        undefined when Manner =:= deaf -> Spec#{start => {?MODULE, start_deaf, [{get(tab), Id, Manner}]}};
        undefined -> Spec#{start => {gen_server, start_link, [?MODULE, {get(tab), Id, Manner}, []]}};
        Tree -> Spec#{start => {supervisor, start_link, [?MODULE, {get(tab), Id, Tree}]}, type => supervisor}
    end.

%% A gen_server with no parent takes its supervisor's exit as any other message.
start_deaf(Args) ->
    {ok, Pid} = gen_server:start(?MODULE, Args, []),
    link(Pid),
    {ok, Pid}.

sync(Pid) ->
    try sys:get_state(Pid, infinity) catch exit:_ -> gone end.

report() ->
    [otp_run:log(get(tab), Id, [has | lists:sort([C || {C, P, _, _} <- supervisor:which_children(Pid), is_pid(P)])])
     || {Id, Pid} <- otp_run:alive(), get({tree, Id}) =/= undefined].

init({Tab, Id, What}) ->
    ets:insert(Tab, {{proc, Id, self()}}),
    [begin Driver ! {held, self()}, receive go -> ok end end || {_, Driver} <- ets:take(Tab, {hold, Id})],
    case {What, ets:lookup(Tab, {fail, Id})} of
        {{_, _} = Tree, _} ->
            {ok, Tree};
        {_, [{Key, N}]} when N > 0 ->
            ets:insert(Tab, {Key, N - 1}),
            otp_run:log(Tab, '*', [refuse, Id]),
            {stop, boom};
        _ ->
            process_flag(trap_exit, true),
            otp_run:log(Tab, '*', [start, Id]),
            {ok, {Tab, Id, What}}
    end.

handle_info({exit, Reason}, _) -> otp_run:fail(Reason);
handle_info({'EXIT', _, _}, State) -> {noreply, State}.

terminate(_, {_, _, stubborn}) -> timer:sleep(infinity);
terminate(Reason, {Tab, Id, _}) -> otp_run:log(Tab, '*', [stop, Id, otp_run:reason(Reason)]).
