<?php
// Prints the signature of each function in the Prof namespace, after loading the stub file $argv[1] if one is given.

isset($argv[1]) && require $argv[1];

function type_of(?ReflectionType $type): string {
    // PHP 7.4 has no `mixed`.
    $name = $type ? $type->getName() : 'mixed';
    return basename(strtr($name, '\\', '/')) === 'mixed' ? 'mixed' : ($type->allowsNull() ? "?$name" : $name);
}

$names = preg_grep('/^prof\\\\/', array_merge(...array_values(get_defined_functions())));
sort($names);
foreach ($names as $name) {
    $function = new ReflectionFunction($name);
    $describe = fn ($it) => type_of($it->getType()) . " \$$it->name" . ($it->isOptional() ? '?' : '');
    $parameters = implode(', ', array_map($describe, $function->getParameters()));
    echo "$function->name($parameters): ", type_of($function->getReturnType()), "\n";
}
