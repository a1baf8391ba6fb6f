<?php
// Keeps the syntax trees of Laravel's database layer, which have very many shapes (Debian: php-parser).
require '/usr/share/php/PhpParser/autoload.php';

$parser = (new PhpParser\ParserFactory())->create(PhpParser\ParserFactory::PREFER_PHP7);
foreach (new RecursiveIteratorIterator(new RecursiveDirectoryIterator('/usr/share/php/Illuminate/Database')) as $file) {
    if ($file->getExtension() === 'php') { $trees[] = $parser->parse(file_get_contents($file->getPathname())); }
}
