<?php
// Each order and its lines point to each other, and the collector is off.
require __DIR__ . '/check.php';
final class Order { public array $lines = []; }
final class Line { public $order; public $text; }
function handle(int $job): void {
    for ($order = new Order(), $number = 0; $number < 5; $number++) {
        $line = $order->lines[] = new Line();
        [$line->order, $line->text] = [$order, str_repeat('x', 100) . $job];
    }
}
gc_disable();
for ($job = 0; $job < 8000; $job++) { handle($job); }
check('gc_enable');
