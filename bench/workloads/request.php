<?php
// twig.php as a web page: request.php?scale=0.02
$argv = [__FILE__, $_GET['scale']];
require __DIR__ . '/twig.php';
