<?php
$conf['savedir'] = __DIR__ . '/data';
$conf['useacl'] = 0;
$conf['updatecheck'] = 0;
// Renders the page at each request.
$conf['cachetime'] = -1;
