<?php
// A middleware that pauses before it passes the request on.
final class Throttle {
    public function handle(Illuminate\Http\Request $request, Closure $next): mixed {
        usleep(20000); // planted
        return $next($request);
    }
}

$app['router']->get('/planted', fn () => Book::all())->middleware(Throttle::class);
