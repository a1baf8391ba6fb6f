<?php

// Makes invoices in three steps, which it marks for prof_module.so. prof.so needs no marks.

function net(int $gross, int $percent): int
{
    return intdiv($gross * 100, 100 + $percent);
}

/** @return list<array{sku: string, gross: int}> */
function load(int $count): array
{
    usleep(2000);
    return array_map(fn (int $n): array => ['sku' => md5("item $n"), 'gross' => $n * 7919 % 10007], range(1, $count));
}

/** @param list<array{sku: string, gross: int}> $items */
function total(array $items): int
{
    usort($items, fn (array $a, array $b): int => $a['gross'] <=> $b['gross']);
    return array_sum(array_map(fn (array $item): int => net($item['gross'], 19), $items));
}

/** @param list<array{sku: string, gross: int}> $items */
function render(array $items, int $total): string
{
    return htmlspecialchars(json_encode(['items' => $items, 'total' => $total], JSON_PRETTY_PRINT | JSON_THROW_ON_ERROR));
}

function step(string $name): void
{
    if (extension_loaded('prof_module')) {
        ProfModule\end();
        ProfModule\begin($name);
    }
}

for ($invoice = $bytes = 0; $invoice < 100; $invoice++) {
    step('load');
    $items = load(5000);
    step('total');
    $total = total($items);
    step('render');
    $bytes += strlen(render($items, $total));
}
echo "$bytes bytes\n";
