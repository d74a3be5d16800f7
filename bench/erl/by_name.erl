-module(by_name).
-export([run/2]).

run(N, [Accounts | _] = Args) ->
    Names = [list_to_atom("account/" ++ integer_to_list(I)) || I <- lists:seq(1, Accounts)],
    [{ok, _} = gen_server:start_link({local, Name}, account, {}, []) || Name <- Names],
    Result = requests:drive(N, Args, {bench:shared(names, list_to_tuple(Names)), Names}, fun(Name) -> Name end),
    %% The next run needs the names.
    lists:foreach(fun gen_server:stop/1, Names),
    Result.
