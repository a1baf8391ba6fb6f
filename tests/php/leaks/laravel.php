<?php
// A worker that has Laravel's query log on (Debian: php-laravel-framework).
require __DIR__ . '/check.php';
set_include_path('/usr/share/php');
require 'Illuminate/autoload.php';

use Illuminate\Support\Facades\{DB, Facade};

$app = new Illuminate\Foundation\Application(__DIR__);
$app->instance('config', new Illuminate\Config\Repository([
    'database' => ['default' => 'main', 'connections' => ['main' => ['driver' => 'sqlite', 'database' => ':memory:']]],
]));
Facade::setFacadeApplication($app);
$app->register(Illuminate\Database\DatabaseServiceProvider::class);
$app->boot();

DB::statement('CREATE TABLE jobs (id INTEGER PRIMARY KEY, name TEXT)');
DB::enableQueryLog();
for ($job = 0; $job < 12000; $job++) { DB::table('jobs')->where('name', "job $job")->first(); }
check(fn () => DB::flushQueryLog());
