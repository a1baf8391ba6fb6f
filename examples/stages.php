<?php

// Prints the tokens and the syntax tree of net() in invoices.php. It needs the tokenizer and ast extensions.

function tree(mixed $node): string
{
    if (!$node instanceof ast\Node) {
        return var_export($node, true);
    }
    $children = array_map('tree', array_filter($node->children, fn (mixed $child): bool => $child !== null));
    return substr(ast\get_kind_name($node->kind), 4) . '(' . implode(', ', $children) . ')';
}

$line = '<?php ' . trim(file(__DIR__ . '/invoices.php')[6]);
$tokens = array_filter(PhpToken::tokenize($line), fn (PhpToken $token): bool => !$token->isIgnorable());
echo implode(' ', array_map(fn (PhpToken $token): ?string => $token->getTokenName(), $tokens)), "\n";
echo tree(ast\parse_code($line, 90)->children[0]), "\n";
