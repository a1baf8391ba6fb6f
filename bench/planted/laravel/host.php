<?php
// A route that asks a slow service, which this same site plays.
if ($_SERVER['REQUEST_URI'] === '/rates') {
    usleep(30000);
    exit('1.25');
}
$app['router']->get('/planted', function (): string {
    $rate = file_get_contents("http://{$_SERVER['HTTP_HOST']}/rates"); // planted
    return $rate . Book::all()->toJson();
});
