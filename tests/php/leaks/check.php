<?php
// Takes a snapshot, lets go of the leak, and prints how many bytes that gave back.
function check(callable $letGo): void {
    Prof\snapshot();
    $before = memory_get_usage();
    $letGo();
    gc_collect_cycles();
    echo json_encode([$before - memory_get_usage()]);
}
