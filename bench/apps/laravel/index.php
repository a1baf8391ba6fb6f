<?php
// One page on Debian's Laravel: the kernel, the router, Eloquent on SQLite with a relation, and Blade.
require '/usr/share/php/Illuminate/autoload.php';

use Illuminate\Database\Eloquent\Model;
use Illuminate\Database\Eloquent\Relations\BelongsTo;
use Illuminate\Foundation\Bootstrap;

final class Author extends Model {}

final class Book extends Model {
    protected $casts = ['published' => 'date', 'tags' => 'array'];
    public function author(): BelongsTo { return $this->belongsTo(Author::class); }
}

final class Kernel extends Illuminate\Foundation\Http\Kernel {
    protected $bootstrappers = [Bootstrap\RegisterFacades::class, Bootstrap\BootProviders::class];
}

$app = new Illuminate\Foundation\Application(__DIR__);
$app->instance('config', new Illuminate\Config\Repository([
    'database' => ['default' => 'books', 'connections' => ['books' => ['driver' => 'sqlite', 'database' => __DIR__ . '/books.db']]],
    'view' => ['paths' => [__DIR__ . '/views'], 'compiled' => __DIR__ . '/bootstrap/cache'],
]));
$app->singleton(Illuminate\Contracts\Debug\ExceptionHandler::class, Illuminate\Foundation\Exceptions\Handler::class);
$app->register(Illuminate\Filesystem\FilesystemServiceProvider::class);
$app->register(Illuminate\Database\DatabaseServiceProvider::class);
$app->register(Illuminate\View\ViewServiceProvider::class);
$app['router']->get('/books/{count}', fn (int $count) => view('books', ['books' => Book::with('author')->take($count)->get()]));

$kernel = $app->make(Kernel::class);
$response = $kernel->handle($request = Illuminate\Http\Request::capture())->send();
$kernel->terminate($request, $response);
