<?php

// Fills the heap with small values of one shape, and prints what a snapshot of it costs, as JSON.
// usage: heap.php SHAPE MEGABYTES

final class Item
{
    public $next;
}

final class Link
{
    public $next;
    public $previous;
}

function kilobytes(string $field): int
{
    preg_match("/$field:\\s*(\\d+)/", file_get_contents('/proc/self/status'), $match);
    return (int) $match[1];
}

[, $shape, $megabytes] = $argv;
gc_disable();
$held = $last = $shape === 'links' ? new Link() : [];
for ($number = 0; memory_get_usage() < $megabytes << 20; $number++) {
    if ($shape === 'objects') {
        $held[$number >> 16][] = new Item();
    } elseif ($shape === 'rows') {
        $held[$number >> 16][] = json_decode("{\"id\": $number, \"name\": \"n$number\"}", true);
    } elseif ($shape === 'links') {
        $link = $last->next = new Link();
        [$link->previous, $last] = [$last, $link];
    } elseif ($shape === 'cycles') {
        $item = new Item();
        $item->next = $item;
    }
}

// This resets the peak of resident memory.
file_put_contents('/proc/self/clear_refs', '5');
[$before, $started] = [kilobytes('VmRSS'), hrtime(true)];
$path = Prof\snapshot();
$seconds = (hrtime(true) - $started) / 1e9;
$own = (kilobytes('VmHWM') - $before) << 10;
echo json_encode(['seconds' => $seconds, 'heap' => memory_get_usage(), 'own' => $own, 'path' => $path]), "\n";
