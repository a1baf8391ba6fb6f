<?php
// A large live graph, which the cycle collector walks again and again.
final class Node {
    public ?Node $parent = null;
    public array $children = [];
}

$root = new Node();
for ($number = 0; $number < 1500000; $number++) {
    $node = new Node(); $node->parent = $root; $root->children[] = $node; // planted
}
