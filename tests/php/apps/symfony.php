<?php
// A shop on Debian's Symfony, with Twig and Doctrine. It serves a page, or works off a queue.
foreach (['HttpKernel', 'Routing', 'Messenger'] as $component) { require_once "/usr/share/php/Symfony/Component/$component/autoload.php"; }
require_once '/usr/share/php/Twig/autoload.php';
require_once '/usr/share/php/Doctrine/DBAL/autoload.php';

use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\HttpFoundation\{Request, RequestStack, Response};
use Symfony\Component\{HttpKernel, Messenger, Routing};

final class SendInvoice {}

final class ResizePhoto {}

function consume(EventDispatcher $events): void {
    $handlers = new Messenger\Handler\HandlersLocator(['*' => [fn () => work()]]);
    $queue = new Messenger\Transport\InMemoryTransport();
    foreach ([new SendInvoice(), new ResizePhoto(), new SendInvoice()] as $message) { $queue->send(new Messenger\Envelope($message)); }
    $events->addSubscriber(new Messenger\EventListener\StopWorkerOnMessageLimitListener(3));
    $bus = new Messenger\MessageBus([new Messenger\Middleware\HandleMessageMiddleware($handlers)]);
    (new Messenger\Worker([$queue], $bus, $events))->run();
}

function cart(): Response {
    $db = Doctrine\DBAL\DriverManager::getConnection(['driver' => 'pdo_sqlite', 'memory' => true]);
    for ($id = 0; $id < 12; $id++) { $db->fetchOne('SELECT ? AS price', [$id]); }
    $twig = new Twig\Environment(new Twig\Loader\ArrayLoader(['cart.html.twig' => '{{ work() }}ok']));
    $twig->addFunction(new Twig\TwigFunction('work', 'work'));
    return new Response($twig->render('cart.html.twig'));
}

// As with symfony/runtime, no global variable keeps the request.
function serve(EventDispatcher $events): void {
    $routes = new Routing\RouteCollection();
    $routes->add('cart', new Routing\Route('/cart', ['_controller' => 'cart']));
    $empty = ['_controller' => fn () => new Response('', 204), '_locale' => 'en'];
    $routes->add('order', new Routing\Route('/orders/{id}/{name}.{_format}', $empty));
    $events->addSubscriber(new HttpKernel\EventListener\RouterListener(
        new Routing\Matcher\UrlMatcher($routes, new Routing\RequestContext()),
        $requests = new RequestStack()
    ));
    $events->addListener('kernel.request', fn () => work());
    $kernel = new HttpKernel\HttpKernel($events, new HttpKernel\Controller\ControllerResolver(), $requests);
    $kernel->handle($request = Request::createFromGlobals())->send();
}

PHP_SAPI === 'cli' ? consume(new EventDispatcher()) : serve(new EventDispatcher());
