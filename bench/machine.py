"""What the figures were measured on and against."""

import os
import platform
import re
from pathlib import Path

from bench.php import Php
from bench.shell import run
from bench.table import Table

PACKAGES = {
    "peers": ["php-excimer", "php-tideways", "php-xdebug"],
    "libraries": ["php-parser", "php-twig", "php-league-commonmark", "php-symfony-yaml"],
    "applications": ["wordpress", "mediawiki", "dokuwiki", "php-laravel-framework", "composer", "phpunit"],
    "servers and tools": ["nginx", "apache2-bin", "mariadb-server", "wrk", "chromium"],
}


def describe(php: Php) -> Table:
    table = Table("what", "which")
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    table.add("machine", f"{os.cpu_count()} cores, {model[1] if model else platform.machine()}")
    table.add("system", f"{platform.freedesktop_os_release()['PRETTY_NAME']}, PHP {php.version}")
    for group, packages in PACKAGES.items():
        found = run("dpkg-query", "--show", "--showformat=${Package} ${source:Upstream-Version}\n", *packages).stdout
        table.add(group, ", ".join(re.split("[+~]", line)[0] for line in found.splitlines()))
    return table
