(* Spends its time in short functions, in the collector and in C, also on an effect handler's fiber. *)
let[@inline never] rec fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)
let[@inline never] allocate n = List.length (List.init n string_of_int)
let[@inline never] work () = ignore (Sys.opaque_identity (fib 27 + allocate 10000))

let () =
  while Sys.time () < 0.8 do
    work ();
    Effect.Deep.try_with work () { effc = (fun _ -> None) }
  done
