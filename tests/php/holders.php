<?php
// Each kind of root and container holds strings of 100 KB.
function big(): string { return str_repeat('x', 100000 + mt_rand(1, 2)); }

class Base {
    protected static $all = [];
    private $secret;
    public function __construct() { $this->secret = big(); }
    public static function remember(): void { static $memo = []; $memo[] = big(); self::$all[] = big(); }
}
class Derived extends Base { public $other; }
function counter(): void { static $count; $count = big(); }
function rows(): Generator { $buffer = big(); foreach ([1, big()] as $row) { yield $row; } echo $buffer; }
function delegate(): Generator { yield from rows(); }
function park(): void { $parked = big(); Fiber::suspend(); echo $parked; }
function capture(): Closure { $captured = big(); return function () use ($captured) { return ''; }; }
function garbage(): void { $object = new Derived(); $object->other = $object; $array = [big()]; $array[] = &$array; }
function running(Derived $alias): void { $local = big(); array_map(fn ($item) => Prof\snapshot(), [big()]); echo $local[0]; }

$object = new Derived();
Base::remember();
counter();
define('TABLE', [big()]);
$closure = capture();
$anonymous = new class { public $property; };
$anonymous->property = big();
$decoded = json_decode('{"key-of-the-data": "' . big() . '"}');
$GLOBALS['made_up_' . mt_rand()] = big();
$first = $second = big();
$referenced = [big()];
$reference = &$referenced[0];

$arrayObject = new ArrayObject([big()]);
$storage = new SplObjectStorage();
$storage[new Base()] = big();
$fixed = SplFixedArray::fromArray([1, big()]);
$queue = new SplQueue();
$queue[] = big();
$queue[] = big();
$heap = new SplMinHeap();
$heap->insert(big());
$iterator = new IteratorIterator(new ArrayIterator([big()]));
$stream = fopen('php://memory', 'w+');
fwrite($stream, big());
$generator = delegate();
$generator->current();
if (PHP_VERSION_ID >= 80000) { $map = new WeakMap(); $map[$object] = big(); }
if (PHP_VERSION_ID >= 80100) { $fiber = new Fiber('park'); $fiber->start(); }
if (PHP_VERSION_ID >= 80400) { $lazy = (new ReflectionClass('Derived'))->newLazyProxy(fn () => new Derived()); $lazy->other; }

register_shutdown_function(capture());
spl_autoload_register(capture());
set_error_handler(capture());
ob_start(fn () => '');
echo big();
gc_disable();
garbage();
running($object);
