#!/usr/bin/env escript
%%! -noinput +S 1
%% A port: answers each frame with its bytes in upper case. The framing is Erlang's own.
main(_) -> serve(open_port({fd, 0, 1}, [{packet, 4}, binary, eof])).

serve(Port) ->
    receive
        {Port, {data, <<"fail">>}} ->
            io:format(standard_error, "asked to fail~n", []),
            halt(1);
        {Port, {data, Frame}} ->
            port_command(Port, string:uppercase(Frame)),
            serve(Port);
        {Port, eof} ->
            ok
    end.
