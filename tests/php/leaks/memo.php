<?php
// A function remembers every answer that it has given.
require __DIR__ . '/check.php';
function slug(?string $title): ?string {
    static $memo = [];
    if ($title === null) { $memo = []; return null; }
    return $memo[$title] ??= strtolower(strtr($title, ' ', '-'));
}
for ($job = 0; $job < 60000; $job++) { slug("A Long Title For The Page With Number $job"); }
check(fn () => slug(null));
