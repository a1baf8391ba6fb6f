<?php
// Functions whose allocations are known. Prints {"function": {"metric": bytes}}.

// With a constant, opcache's optimizer would repeat it once, at compile time.
$x = 'x';

// str_repeat asks for 32 bytes more than the text. These sizes fill one of PHP's bins exactly.
function small_strings(int $count): void { for ($i = 0; $i < $count; $i++) { $text = str_repeat($GLOBALS['x'], 256 - 32); } }
function one_part(): void { small_strings(400000); }
function nine_parts(): void { small_strings(3600000); }
function keeps(array &$kept): void { for ($i = 0; $i < 48828; $i++) { $kept[$i] = str_repeat($GLOBALS['x'], 1024 - 32); } }
function churns(): void { for ($i = 0; $i < 305176; $i++) { $text = str_repeat($GLOBALS['x'], 16384 - 32); } }
function huge_blocks(): void { for ($i = 0; $i < 20; $i++) { $text = str_repeat($GLOBALS['x'], (4 << 20) - 32); } }
function grows_string(string &$text): void { for ($i = 0; $i < 1000000; $i++) { $text .= '12345678901234567890'; } }
function grows_array(array &$items): void { for ($i = 0; $i < 1000000; $i++) { $items[] = $i; } }

function kept_by(callable $grow, &$target): int {
    $before = memory_get_usage();
    $grow($target);
    return memory_get_usage() - $before;
}

[$kept, $text, $items] = [array_fill(0, 48828, null), '', []];
one_part();
nine_parts();
churns();
huge_blocks();
echo json_encode([
    'one_part' => ['alloc' => 400000 * 256],
    'nine_parts' => ['alloc' => 3600000 * 256],
    'churns' => ['alloc' => 305176 * 16384],
    'huge_blocks' => ['alloc' => 20 * (4 << 20)],
    'keeps' => ['live' => kept_by('keeps', $kept)],
    'grows_string' => ['live' => kept_by('grows_string', $text)],
    'grows_array' => ['live' => kept_by('grows_array', $items)],
]), "\n";
