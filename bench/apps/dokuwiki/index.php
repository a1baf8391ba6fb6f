<?php
// Debian's DokuWiki, with local.php and the data beside this file.
define('DOKU_CONF', __DIR__ . '/');
require '/usr/share/dokuwiki/doku.php';
