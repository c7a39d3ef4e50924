<?php
// strings.php ROUNDS: works in the stubs of opcache's JIT, in PCRE2's JIT and in C's callbacks.

class Box
{
    public $value;
}

function replace_arrays(Box $box, array $rows)
{
    $held = null;
    foreach ($rows as $row) {
        $held = $row % 2 ? [$row, [$row]] : "row $row";
        $box->value = $held;
    }
}

function match_words($text)
{
    return preg_match('/(\w+)\s+(\w+)\s+\d/', $text);
}

function hash_all(array $texts)
{
    return array_map('sha1', $texts);
}

$text = str_repeat('lorem ipsum dolor ', 400);
for ($round = 0; $round < $argv[1]; $round++) {
    replace_arrays(new Box(), range(1, 3000));
    match_words($text);
    hash_all(array_fill(0, 5, $text));
}
