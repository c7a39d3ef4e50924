<?php
// pauses.php SECONDS: as pauses.c, under 80 functions of which every fourth calls through C.

function level80()
{
    $gaps = [];
    $last = hrtime(true);
    $finish = $last + $GLOBALS['argv'][1] * 1e9;
    while ($last < $finish) {
        $present = hrtime(true);
        if ($present - $last > 2000) $gaps[] = $present - $last;
        $last = $present;
    }
    sort($gaps);
    echo 'pause ', $gaps[count($gaps) >> 1], "\n";
}

for ($i = 0; $i < 80; $i++) {
    $next = 'level' . ($i + 1);
    eval("function level$i() { " . ($i % 4 ? "$next();" : "array_map('$next', [1]);") . ' }');
}
level0();
