<?php
// Sleeps for the given number of seconds, one at a time. Prints the percentage of a core that other threads used.
function others(): int {
    $threads = array_diff(glob('/proc/self/task/*'), ['/proc/self/task/' . getmypid()]);
    return array_sum(array_map(fn ($thread) => (int) file_get_contents("$thread/schedstat"), $threads));
}

sleep(1);
[$before, $start] = [others(), hrtime(true)];
for ($i = 0; $i < $argv[1]; $i++) { sleep(1); }
echo 100 * (others() - $before) / (hrtime(true) - $start), "\n";
