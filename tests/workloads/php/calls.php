<?php
// calls.php SECONDS [CASE...]: spins under each kind of call, and prints PHP's own view of the stack.

namespace Shop;

function burn($value)
{
    for ($i = 0; $i < 5000; $i++) $value = ($value * 31 + $i) & 0xffffff; // the hot line
    return $value;
}

function cpu_seconds()
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}

function spin()
{
    $frames = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    echo json_encode(['case' => $GLOBALS['case'], 'frames' => $frames]), "\n";
    $end = cpu_seconds() + $GLOBALS['argv'][1];
    while (cpu_seconds() < $end) for ($i = 0; $i < 20; $i++) $GLOBALS['sink'] = burn($i);
    return 0;
}

trait Priced
{
    public function price()
    {
        return spin();
    }
}

class Item
{
    use Priced;

    public static function make()
    {
        return (new Book())->price();
    }

    public function __call($name, $arguments)
    {
        return spin();
    }

    public function __get($name)
    {
        return spin();
    }
}

class Book extends Item
{
}

class Lease
{
    public function __destruct()
    {
        spin();
    }
}

function descend($depth)
{
    return $depth ? descend($depth - 1) + 1 : spin();
}

function inner_items()
{
    yield 1;
    yield spin();
}

function middle_items()
{
    yield from inner_items();
    yield 2;
}

function outer_items()
{
    yield from middle_items();
    yield 3;
}

function hold_lease()
{
    $lease = new Lease();
}

$cases = [
    'methods' => function () {
        Item::make();
    },
    'magic' => function () {
        (new Item())->missing();
        (new Item())->absent;
    },
    'anonymous' => function () {
        (new class {
            public function größe()
            {
                spin();
            }
        })->größe();
    },
    'callbacks' => function () {
        array_map(function () {
            $pair = [1, 2];
            usort($pair, fn () => spin());
        }, [1]);
    },
    'destructor' => function () {
        array_map('Shop\hold_lease', [1]);
    },
    'generators' => function () {
        foreach (inner_items() as $item);
        iterator_to_array(outer_items());
    },
    'files' => function () {
        require __DIR__ . '/included.php';
        eval('Shop\spin();');
    },
    'deep' => function () {
        descend(1000);
    },
    'fibers' => function () {
        $fiber = new \Fiber(function () {
            spin();
            \Fiber::suspend();
            (new \Fiber(fn () => spin()))->start();
        });
        $fiber->start();
        $fiber->resume();
    },
];
if (!class_exists('Fiber')) unset($cases['fibers']);

foreach (array_slice($argv, 2) ?: array_keys($cases) as $case) $cases[$case]();
