<?php
// A view that loads each book's author by itself, behind a middleware that only passes the request on.
final class Audit {
    public function handle(Illuminate\Http\Request $request, Closure $next): mixed {
        return $next($request);
    }
}

$app['router']->get('/planted', fn () => view('view', ['books' => Book::all()]))->middleware(Audit::class);
