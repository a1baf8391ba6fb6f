<?php
// Work that shares one core with three busy processes.
exec('taskset -cp 0 ' . getmypid());
$hogs = array_map(fn () => proc_open(['yes'], [1 => ['file', '/dev/null', 'w']], $pipes), range(1, 3));
for ($number = 0; $number < 1500000; $number++) {
    md5("$number");
}
array_map('proc_terminate', $hogs);
