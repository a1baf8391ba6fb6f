<?php
// Writes and reads back a file of service definitions with Symfony's Yaml (Debian: php-symfony-yaml).
require '/usr/share/php/Symfony/Component/Yaml/autoload.php';

use Symfony\Component\Yaml\Yaml;

$services = [];
for ($n = 1; $n <= 100; $n++) {
    $services["app.handler_$n"] = [
        'class' => "App\\Handler\\Number$n",
        'public' => $n % 2 === 0,
        'arguments' => ['@logger', "%limit_$n%", $n * 1.5, null],
        'tags' => [['name' => 'kernel.listener', 'priority' => -$n], ['name' => "queue: $n"]],
        'note' => "Handles message $n.\nRetries twice.",
    ];
}

$hash = hash_init('crc32b');
for ($round = 0, $rounds = 40 * (float) ($argv[1] ?? 1); $round < $rounds; $round++) {
    $text = Yaml::dump(['version' => $round, 'services' => $services], 4, 2, Yaml::DUMP_MULTI_LINE_LITERAL_BLOCK);
    hash_update($hash, serialize(Yaml::parse($text)));
}
echo hash_final($hash), "\n";
