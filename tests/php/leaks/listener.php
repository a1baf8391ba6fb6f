<?php
// rows() allocates the memory. The fault is in subscribe(), whose closure keeps each importer alive.
require __DIR__ . '/check.php';
final class Bus { public array $listeners = []; }
final class Importer { public array $rows = []; public function done() {} }
function rows() { return array_map(fn ($i) => ['body' => str_repeat('x', 1000 + $i)], range(1, 20)); }
function subscribe(Bus $bus, Importer $importer) { $bus->listeners['done'][] = fn () => $importer->done(); }
for ($bus = new Bus(), $job = 0; $job < 500; $job++) {
    $importer = new Importer();
    $importer->rows = rows();
    subscribe($bus, $importer);
}
check(fn () => $bus->listeners = []);
