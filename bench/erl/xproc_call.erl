%% The workload of call.erl, with the server on another node of this machine. The two
%% nodes talk over loopback TCP, as by default, and end with the one that started them.
-module(xproc_call).
-export([run/2, measure/2]).

%% This module also stands in for epmd, a daemon that would outlive the benchmark.
-export([start_link/0, register_node/3, port_please/2, address_please/3]).

run(N, []) ->
    {Caller, Node} =
        case persistent_term:get(nodes, none) of
            none -> start_nodes();
            Warm -> Warm
        end,
    persistent_term:put(nodes, {Caller, Node}),
    peer:call(Caller, ?MODULE, measure, [Node, N], infinity).

start_nodes() ->
    Cookie = integer_to_list(rand:uniform(1 bsl 128), 36),
    {ok, Caller, _} = start_node(caller, Cookie),
    {ok, Server, Node} = start_node(server, Cookie),
    Port = peer:call(Server, persistent_term, get, [own_port]),
    ok = peer:call(Caller, persistent_term, put, [peer_port, Port]),
    {Caller, Node}.

start_node(Name, Cookie) ->
    Cores = integer_to_list(erlang:system_info(schedulers_online)),
    peer:start(#{
        name => Name, host => "127.0.0.1", longnames => true, connection => standard_io,
        args => [
            "+S", Cores ++ ":" ++ Cores, "-pa", ".", "-setcookie", Cookie,
            "-start_epmd", "false", "-epmd_module", atom_to_list(?MODULE),
            "-kernel", "inet_dist_use_interface", "{127,0,0,1}"
        ]
    }).

measure(Node, N) ->
    {ok, Server} = erpc:call(Node, gen_server, start, [call, 0, []]),
    call:measure(Server, N).

start_link() -> ignore.

register_node(_Name, Port, _Driver) ->
    persistent_term:put(own_port, Port),
    {ok, 4}.

port_please(_Name, _Host) -> {port, persistent_term:get(peer_port), 6}.

address_please(_Name, _Host, _Family) -> {ok, {127, 0, 0, 1}}.
