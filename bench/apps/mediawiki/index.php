<?php
// Debian's MediaWiki, with the settings that its installer wrote beside this file.
define('MW_CONFIG_FILE', __DIR__ . '/LocalSettings.php');
chdir('/usr/share/mediawiki');
require '/usr/share/mediawiki/index.php';
