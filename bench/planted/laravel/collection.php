<?php
// A route that searches a growing collection for each item.
$app['router']->get('/planted', function (): int {
    $seen = collect();
    foreach (range(1, 2500) as $number) {
        if (!$seen->contains("isbn-$number")) { // planted
            $seen->push("isbn-$number");
        }
    }
    return Book::count() + $seen->count();
});
