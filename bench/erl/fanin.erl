-module(fanin).
-export([run/2]).

run(N, [Senders]) ->
    Each = max(1, N div Senders),
    Sum = Senders * Each * (Each + 1) div 2,
    Sink = self(),
    Payload = bench:payload(),
    %% As the manual advises for a process that may get a long queue.
    process_flag(message_queue_data, off_heap),
    bench:timed(Each * Senders, fun() ->
        [spawn_link(fun() -> send(Sink, Each, Payload) end) || _ <- lists:seq(1, Senders)],
        Sum = sink(Each * Senders, 0)
    end).

send(_, 0, _) ->
    ok;
send(Sink, Count, Payload) ->
    Sink ! {Count, Payload},
    send(Sink, Count - 1, Payload).

sink(0, Sum) -> Sum;
sink(Left, Sum) -> receive {Count, _} -> sink(Left - 1, Sum + Count) end.
