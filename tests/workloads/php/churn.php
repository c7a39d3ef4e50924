<?php
// churn.php ROUNDS: does next to nothing but enter and leave frames, each from one place only.

function numbers() { yield 1; yield 2; }
function more_numbers() { yield from inner_numbers(); }
function inner_numbers() { yield 1; yield 2; }
function use_generators() { foreach (numbers() as $n); foreach (more_numbers() as $n); }

function callback($value) { return [$value]; }
function use_callbacks() { array_map('callback', [1, 2, 3]); }

function thrower() { throw new Exception(); }
function use_exceptions() { try { thrower(); } catch (Exception $e) {} }

class Magic { function __call($name, $arguments) {} function __destruct() {} }
function use_magic() { (new Magic())->missing(); }

function use_eval($round) { return eval("return $round;"); }

function pauses() { while (true) Fiber::suspend(); }
function use_fibers($fiber) { $fiber->isStarted() ? $fiber->resume() : $fiber->start(); }

$fiber = class_exists('Fiber') ? new Fiber('pauses') : null;
for ($round = 0; $round < $argv[1]; $round++) {
    use_generators();
    use_callbacks();
    use_exceptions();
    use_magic();
    if ($round % 8 == 0) use_eval($round);
    if ($fiber) use_fibers($fiber);
}
