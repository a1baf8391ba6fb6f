<?php
// A console command that parses its settings again for each order.
require '/usr/share/php/Symfony/Component/Console/autoload.php';
require '/usr/share/php/Symfony/Component/Yaml/autoload.php';

use Symfony\Component\Console\SingleCommandApplication;
use Symfony\Component\Yaml\Yaml;

function tax_rate(string $country): float {
    $settings = Yaml::parse("shop:\n  name: Herons\n  tax: { de: 0.19, fr: 0.2 }\n  tags: [birds, rivers]\n"); // planted
    return $settings['shop']['tax'][$country];
}

(new SingleCommandApplication())->setCode(function (): int {
    return (int) (array_sum(array_map(fn (int $cents): float => $cents * tax_rate('de'), range(1, 3000))) < 0);
})->run();
