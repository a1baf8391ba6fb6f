<?php
// An import that flushes its entity manager, and never clears it (Debian: php-doctrine-orm).
require __DIR__ . '/check.php';
set_include_path('/usr/share/php');
require 'Doctrine/ORM/autoload.php';

use Doctrine\ORM\{Configuration, EntityManager};

class Product {
    public $id;
    public $name;

    public static function loadMetadata(Doctrine\ORM\Mapping\ClassMetadata $metadata): void {
        $metadata->setPrimaryTable(['name' => 'products']);
        $metadata->mapField(['fieldName' => 'id', 'type' => 'integer', 'id' => true]);
        $metadata->mapField(['fieldName' => 'name', 'type' => 'string']);
    }
}

function import(EntityManager $manager): void {
    for ($id = 1; $id <= 8000; $id++) {
        $product = new Product();
        [$product->id, $product->name] = [$id, str_repeat('x', 300) . $id];
        $manager->persist($product);
        if ($id % 2000 === 0) { $manager->flush(); }
    }
    check(fn () => $manager->clear());
}

$configuration = new Configuration();
$configuration->setMetadataDriverImpl(new Doctrine\Persistence\Mapping\Driver\StaticPHPDriver([]));
$configuration->setProxyDir(__DIR__);
$configuration->setProxyNamespace('Proxies');
$configuration->setAutoGenerateProxyClasses(false);
$manager = new EntityManager(Doctrine\DBAL\DriverManager::getConnection(['driver' => 'pdo_sqlite', 'memory' => true]), $configuration);
$manager->getConnection()->executeStatement('CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT)');
import($manager);
