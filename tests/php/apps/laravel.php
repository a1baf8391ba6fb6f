<?php
// A shop on Debian's Laravel, whose files are in the working directory. It serves a page, or works off a queue.
require '/usr/share/php/Illuminate/autoload.php';

use Illuminate\Database\Eloquent\Model;
use Illuminate\Foundation\Bootstrap;
use Illuminate\Queue\WorkerOptions;

final class Order extends Model {
    protected static function booted(): void { work(); }
}

final class Customer extends Model {
    protected static function booted(): void { work(); }
}

final class OrderShown {}

final class SendInvoice {
    public function handle(): void { work(); }
}

final class ResizePhoto {
    public function handle(): void { work(); throw new RuntimeException('no photo'); }
}

final class Kernel extends Illuminate\Foundation\Http\Kernel {
    protected $bootstrappers = [Bootstrap\RegisterFacades::class, Bootstrap\BootProviders::class];
}

$root = getcwd();
$app = new Illuminate\Foundation\Application($root);
$app->instance('config', new Illuminate\Config\Repository([
    'database' => ['default' => 'shop', 'connections' => ['shop' => ['driver' => 'sqlite', 'database' => ':memory:']]],
    'queue' => ['default' => 'jobs', 'connections' => ['jobs' => ['driver' => 'database', 'table' => 'jobs', 'queue' => 'a']]],
    'view' => ['paths' => ["$root/views"], 'compiled' => dirname($root)],
    'logging' => ['default' => 'php', 'channels' => ['php' => ['driver' => 'errorlog', 'level' => PHP_SAPI === 'cli' ? 'emergency' : 'error']]],
]));
$app->singleton(Illuminate\Contracts\Debug\ExceptionHandler::class, Illuminate\Foundation\Exceptions\Handler::class);
foreach (['Filesystem', 'Database', 'View', 'Bus', 'Queue'] as $part) {
    $app->register("Illuminate\\$part\\{$part}ServiceProvider");
}

if (PHP_SAPI === 'cli') {
    $app->boot();
    $app['db']->statement('CREATE TABLE jobs (id INTEGER PRIMARY KEY, queue, payload, attempts, reserved_at, available_at, created_at)');
    $app['queue']->bulk([new SendInvoice(), new ResizePhoto(), new SendInvoice()]);
    $options = new WorkerOptions();
    [$options->sleep, $options->stopWhenEmpty, $options->memory] = [0, true, 1024];
    $app['queue.worker']->daemon('jobs', 'a', $options);
    exit;
}

$app['events']->listen(OrderShown::class, fn () => work());
$app['router']->get('/cart', function () use ($app) {
    $app['db']->unprepared('CREATE TABLE orders (id); CREATE TABLE customers (id)');
    Order::all();
    Customer::all();
    for ($id = 0; $id < 25; $id++) { Order::find($id); }
    event(new OrderShown());
    return view('shop.cart');
});
foreach (['/orders/{order}', '/orders/{order}/lines/{line}', '/people/{name}', '/'] as $route) {
    $app['router']->get($route, fn () => 'ok');
}
$kernel = $app->make(Kernel::class);
$response = $kernel->handle($request = Illuminate\Http\Request::capture())->send();
$kernel->terminate($request, $response);
