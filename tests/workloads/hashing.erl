% Spends its time in Erlang, and in a function that is built in.
-module(hashing).
-export([main/0]).

fib(N) when N < 2 -> N;
fib(N) -> fib(N - 1) + fib(N - 2).

work(List) -> fib(22) + erlang:phash2(List) + 1.

until(End, List) ->
    work(List),
    case statistics(runtime) of
        {Now, _} when Now < End -> until(End, List);
        _ -> io:format("~s~n", [os:getpid()])
    end.

main() ->
    {Start, _} = statistics(runtime),
    until(Start + 800, lists:seq(1, 20000)),
    halt().
