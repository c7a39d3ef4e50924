<?php
// Blocks in a method, for good.

class Queue
{
    public function take()
    {
        echo "ready\n";
        sleep(600); // the wait
    }
}

array_map([new Queue(), 'take'], [1]);
