<?php
// Says that the process is up, and holds the script back until a line arrives.
echo "up\n";
fgets(STDIN);
